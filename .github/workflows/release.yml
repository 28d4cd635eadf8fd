# Publishes the images of a release. docs/development.md has the steps for making one.
name: Release

on:
  release:
    types: [released] # not a pre-release

permissions:
  contents: read

concurrency: release

env:
  ARCHITECTURES: '["amd64", "aarch64"]'

jobs:
  names:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
      name: ${{ steps.names.outputs.name }}
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: names
        run: script/release names "$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" >>"$GITHUB_OUTPUT"
      - id: matrix
        uses: home-assistant/builder/actions/prepare-multi-arch-matrix@2026.06.0
        with:
          architectures: ${{ env.ARCHITECTURES }}
          image-name: ${{ steps.names.outputs.name }}
          registry-prefix: ${{ steps.names.outputs.registry }}

  add-on:
    needs: names
    strategy:
      matrix: ${{ fromJSON(needs.names.outputs.matrix) }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write # to sign the image
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: build
        uses: home-assistant/builder/actions/build-image@2026.06.0
        with:
          arch: ${{ matrix.arch }}
          container-registry-password: ${{ secrets.GITHUB_TOKEN }}
          image: ${{ matrix.image }}
          image-tags: |
            ${{ needs.names.outputs.version }}
            latest
          labels: io.hass.type=app
          push: "true"
          version: ${{ needs.names.outputs.version }}
      - name: Let it speak before anyone is offered it
        env:
          IMAGE: ${{ matrix.image }}@${{ steps.build.outputs.digest }}
        run: >-
          docker run --rm "$IMAGE" /opt/vibevoice/venv/bin/wyoming-vibevoice
          say --engine piper "The front door is locked." -o /tmp/door.wav

  both-architectures:
    needs: [names, add-on]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      id-token: write
      packages: write
    steps:
      - uses: home-assistant/builder/actions/publish-multi-arch-manifest@2026.06.0
        with:
          architectures: ${{ env.ARCHITECTURES }}
          container-registry-password: ${{ secrets.GITHUB_TOKEN }}
          image-name: ${{ needs.names.outputs.name }}
          image-tags: |
            ${{ needs.names.outputs.version }}
            latest
          registry-prefix: ${{ needs.names.outputs.registry }}

  cuda:
    needs: names
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make room for the CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: home-assistant/builder/actions/build-image@2026.06.0
        with:
          arch: amd64
          cache-gha: "false" # it would take most of the repository's cache
          container-registry-password: ${{ secrets.GITHUB_TOKEN }}
          file: deploy/cuda.Dockerfile
          image: ${{ needs.names.outputs.registry }}/${{ needs.names.outputs.name }}-cuda
          image-tags: |
            ${{ needs.names.outputs.version }}
            latest
          push: "true"
          version: ${{ needs.names.outputs.version }}

  # Once config.yaml names an image, the Supervisor no longer builds one. So this comes last, and
  # it is not logged in to the registry, to see what a user's machine would.
  use-image:
    needs: both-architectures
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.repository.default_branch }}
      - run: script/release use-image "$GITHUB_REPOSITORY"
      - name: Commit it, the first time
        run: |
          git diff --quiet && exit
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit --all --message "Install the add-on from its published image"
          git push
