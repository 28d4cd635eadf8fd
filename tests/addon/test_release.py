"""The release workflow's own steps, on a copy of the manifest. A script stands in for Docker."""

import os
import shutil
import subprocess

import pytest

from tests.addon.image import ROOT
from tests.addon.running import MANIFEST, read_yaml
from tests.addon.test_manifest import RULES
from wyoming_vibevoice import __version__


@pytest.fixture
def release(tmp_path):
    """Call it with the arguments, and the one image that can be pulled."""
    (scripts := tmp_path / "script").mkdir()
    for name in ("script/release", "config.yaml", "repository.yaml"):
        shutil.copy(ROOT / name, tmp_path / name)
    (scripts / "docker").write_text('#!/bin/sh\ntest "$4" = "$PUBLIC"\n')
    (scripts / "docker").chmod(0o755)

    def release(*arguments, public=""):
        env = {"PATH": f"{scripts}:{os.environ['PATH']}", "PUBLIC": public}
        command = [scripts / "release", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return release


def test_a_release_must_have_the_manifests_version(release):
    for tag in (__version__, f"v{__version__}"):
        names = release("names", "Owner/My-Voice", tag).stdout.split()
        assert names == [f"version={__version__}", "registry=ghcr.io/owner", "name=my-voice"]
    refused = release("names", "Owner/My-Voice", "v0.0.1")
    assert refused.returncode == 1 and f"has version {__version__}" in refused.stderr


def test_the_image_is_named_only_once_users_can_pull_it(release, tmp_path):
    manifest = tmp_path / "config.yaml"
    refused = release("use-image", "Owner/Voice", public="ghcr.io/owner/voice:0.0.1")
    assert refused.returncode == 1 and read_yaml(manifest) == MANIFEST

    texts = []
    for repository in ("Owner/Voice", "Fork/Voice", "Fork/Voice"):
        image, url = f"ghcr.io/{repository.lower()}", f"https://github.com/{repository}"
        assert release("use-image", repository, public=f"{image}:{__version__}").returncode == 0
        assert RULES(read_yaml(manifest)) == MANIFEST | {"image": image, "url": url}
        assert read_yaml(tmp_path / "repository.yaml")["url"] == url
        texts.append(manifest.read_text())
    assert texts[1] == texts[2]  # so a later release commits nothing


def test_the_workflow_builds_the_manifests_architectures():
    workflow = read_yaml(ROOT / ".github/workflows/release.yml")
    assert read_yaml(workflow["env"]["ARCHITECTURES"]) == MANIFEST["arch"]
