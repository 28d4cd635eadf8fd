# The add-on's image. The Supervisor builds it on the user's machine, and copies it into every backup,
# unless config.yaml names a published one. Debian, since onnxruntime has no wheels for Alpine.
ARG BASE=python:3.11-slim-bookworm
# The argument has the tag.
# hadolint ignore=DL3006
FROM ${BASE}

# Commands use paths below this folder only, so that script/check-addon can replay them anywhere.
WORKDIR /opt/vibevoice

# The base's pip does the work, which spares a second copy. numpy's tests are of no use either.
# The file `add-on` keeps the server from advising to install torch here.
COPY addon/requirements.txt addon/
RUN python3 -m venv --without-pip venv \
    && touch venv/add-on \
    && python3 -m pip --python venv install --no-cache-dir --no-deps --only-binary :all: \
        -r addon/requirements.txt \
    && find venv/lib/python3*/site-packages/numpy -type d -name tests -prune -exec rm -r {} +

COPY pyproject.toml README.md LICENSE source/
COPY voices source/voices/
COPY wyoming_vibevoice source/wyoming_vibevoice/
COPY addon addon/
RUN python3 -m pip --python venv install --no-cache-dir --no-deps ./source \
    && python3 -m pip --python venv check \
    && venv/bin/python -c "import addon.start"

ENV PYTHONUNBUFFERED=1
CMD ["/opt/vibevoice/venv/bin/python", "-m", "addon"]
