name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        tests: [not slow, slow]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last is the default; the other is for the Home Assistant that the tests drive.
          python-version: |
            3.14
            3.11
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends ffmpeg
      - run: .ci/run -m "${{ matrix.tests }}"

  # Images are built and started, but published nowhere.
  add-on-image:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build it as the Supervisor does
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          version=$(yq .version config.yaml)
          docker build --build-arg "BUILD_ARCH=$ARCH" --build-arg "BUILD_VERSION=$version" -t add-on .
      - run: docker run --rm add-on /opt/vibevoice/venv/bin/wyoming-vibevoice text "It is 21.5 °C."

  cuda-image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make room for the CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: docker compose -f deploy/compose.yaml build
      - name: Speak with Piper, as the runner has no GPU
        run: >-
          docker run --rm --read-only --tmpfs /tmp --cap-drop ALL wyoming-vibevoice-voice
          say --engine piper "The front door is locked." -o /tmp/door.wav
