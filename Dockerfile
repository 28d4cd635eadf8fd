# The add-on's image, which the Supervisor builds on the user's machine. Debian, since torch and
# onnxruntime have no wheels for Alpine. It holds no weights: every backup has a copy of it.
ARG BASE=python:3.11-slim-bookworm
# The argument has the tag.
# hadolint ignore=DL3006
FROM ${BASE}

# Commands use paths below this folder only, so that script/check-addon can replay them anywhere.
WORKDIR /opt/vibevoice

# The default index has only torch's CUDA build, which is 5 GB. Its headers and tests are of no use.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python3 -m venv venv \
    && venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: \
        --index-url "${TORCH_INDEX}" torch==2.13.0 \
    && rm -rf venv/lib/python3*/site-packages/torch/include venv/lib/python3*/site-packages/torch/test

COPY addon/requirements.txt addon/
RUN venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r addon/requirements.txt

COPY pyproject.toml README.md LICENSE source/
COPY voices source/voices/
COPY wyoming_vibevoice source/wyoming_vibevoice/
COPY addon addon/
RUN venv/bin/pip install --no-cache-dir --no-deps ./source \
    && venv/bin/pip check \
    && venv/bin/python -c "import addon.start"

ENV PYTHONUNBUFFERED=1
CMD ["/opt/vibevoice/venv/bin/python", "-m", "addon"]
