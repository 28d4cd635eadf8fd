# The server for an NVIDIA GPU. Build it from the repository's root:
#     docker build -f deploy/cuda.Dockerfile .
# torch's wheels bring the CUDA libraries and the host brings the driver, so the base needs neither.
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# Triton builds the GPU's fused kernels with it, at the first start.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# Several GB, so in a layer that a change of the source leaves alone.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cu130
RUN pip install torch==2.13.0 --index-url "$TORCH_INDEX"

# The source stays in the image: with Piper, the whole is under the GPL.
WORKDIR /usr/src/wyoming-vibevoice
COPY pyproject.toml README.md LICENSE ./
COPY voices voices
COPY wyoming_vibevoice wyoming_vibevoice
COPY deploy/cuda.NOTICE /usr/share/doc/wyoming-vibevoice/NOTICE
# The versions are those of pyproject.toml.
# hadolint ignore=DL3013
RUN pip install ".[piper,codecs,vad,gpu]"

RUN useradd --uid 10200 --user-group --home-dir /data --shell /usr/sbin/nologin voice \
    && install -d -o voice -g voice /data
USER 10200
WORKDIR /data
VOLUME /data

ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Change it along with the `http` setting.
ENV HEALTH_URL=http://127.0.0.1:7860/health
EXPOSE 10200
# The start period covers the first download. No proxy is asked, as one may be set for that.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30m \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(os.environ['HEALTH_URL'])"]
ENTRYPOINT ["wyoming-vibevoice", "--data-dir", "/data"]
