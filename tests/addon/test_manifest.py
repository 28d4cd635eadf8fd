"""The add-on's files against the Supervisor's rules, which it enforces mostly in silence."""

import os
import re
import sqlite3
import struct
import subprocess
import tomllib
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest
import voluptuous as vol
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from addon.places import Places
from tests.addon.image import ROOT, command_in, instructions, only
from tests.addon.running import MANIFEST, read_yaml
from tests.manual import guide_block, recipe
from tests.support import local_settings
from wyoming_vibevoice import __version__
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.model.backends.cpu.converted import ConvertedWeights
from wyoming_vibevoice.model.backends.cpu.targets import usable_targets
from wyoming_vibevoice.settings import SCHEMA, SettingsSource
from wyoming_vibevoice.speech.service import SpeechService

# Only the keys in use, so that a misspelt one, or one that asks for more privileges, fails here.
RULES = vol.Schema(
    {
        "name": str,
        vol.Optional("image"): vol.Match(r"ghcr\.io/[a-z0-9-]+/[a-z0-9._-]+\Z"),
        vol.Optional("url"): vol.Url(),
        "slug": vol.Match(r"[-_.A-Za-z0-9]+\Z"),
        "version": __version__,
        "description": str,
        "arch": ["amd64", "aarch64"],
        "homeassistant": vol.Match(r"\d{4}\.\d+\.\d+\Z"),
        "discovery": ["wyoming"],
        "homeassistant_api": True,
        "ingress": True,
        "ingress_port": int,
        "panel_icon": vol.Match(r"mdi:[a-z-]+\Z"),
        "panel_title": str,
        "ports": {vol.Match(r"\d+/tcp\Z"): None},
        "watchdog": vol.Match(r"(https?|tcp)://\[HOST\]:\[PORT:\d+\]"),
        "timeout": vol.All(int, vol.Range(10, 300)),
        "map": [{"type": "share", "read_only": True}],
        "backup_exclude": [str],
        "options": dict,
        "schema": {str: vol.Match(r"(bool|str|password|int\(\d+,\d+\)|list\(.+\))\??\Z")},
    },
    required=True,
)
PINS = dict(re.findall(r"(?m)^([\w-]+)==(\S+)$", (ROOT / "addon/requirements.txt").read_text()))


def test_the_manifest_follows_the_rules():
    RULES(MANIFEST)
    assert read_yaml(ROOT / "repository.yaml")["name"]
    required = {name for name, kind in MANIFEST["schema"].items() if not kind.endswith("?")}
    assert required == MANIFEST["options"].keys()  # one without a default would block the start


def test_no_other_file_would_be_taken_for_a_manifest():
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT)
    paths = [Path(name) for name in listed.decode().splitlines()]
    seen = [p for p in paths if not any(n[0] == "." or n == "rootfs" for n in p.parts)]
    found = [str(p) for p in seen if p.match("config.*") and p.suffix in (".yaml", ".yml", ".json")]
    assert found == ["config.yaml"]
    # The first is deprecated, and the others would be built in place of the Dockerfile.
    assert not {"build.yaml", "Dockerfile.amd64", "Dockerfile.aarch64"} & set(map(str, paths))


def test_the_manifest_and_the_entry_point_agree():
    places = Places()  # only read
    assert MANIFEST["ingress_port"] == places.ingress_port
    assert MANIFEST["watchdog"] == f"http://[HOST]:[PORT:{places.ingress_port}]/"
    assert list(MANIFEST["ports"]) == [f"{places.wyoming_port}/tcp", f"{places.ingress_port}/tcp"]
    assert (places.ingress_peer, places.supervisor) == ("172.30.32.2", "http://supervisor")
    assert places.core_peer == "172.30.32.1"
    assert places.data == Path("/data") and places.voices.is_relative_to("/share")
    assert command_in("image") == ["image/venv/bin/python", "-m", "addon"]


def test_options_have_the_settings_ranges():
    threads = SCHEMA.schema["threads"]
    assert MANIFEST["schema"]["threads"] == f"int({threads.low},{threads.high})?"
    assert MANIFEST["schema"].keys() - SCHEMA.schema.keys() == {"gpu_server", "japanese", "debug"}


def test_every_option_and_port_is_explained():
    guide = (ROOT / "DOCS.md").read_text()
    assert all(f"| `{name}` |" in guide for name in MANIFEST["schema"])
    for options in (guide_block("With a GPU box"), *recipe("A cloned voice")):
        assert read_yaml(options).keys() <= MANIFEST["schema"].keys()
    for path in (ROOT / "translations").iterdir():
        words = read_yaml(path)
        assert words["configuration"].keys() == MANIFEST["schema"].keys()
        assert all(w.keys() == {"name", "description"} for w in words["configuration"].values())
        assert words["network"].keys() == MANIFEST["ports"].keys()


@pytest.mark.parametrize(("name", "size"), [("icon.png", (128, 128)), ("logo.png", (250, 100))])
def test_pictures_have_the_stores_sizes(name, size):
    assert struct.unpack(">4x4s8xII", (ROOT / name).read_bytes()[:24]) == (b"\r\n\x1a\n", *size)


@pytest.fixture
def kept(tmp_path):
    """Whether a backup holds that path."""

    def kept(path):
        parts = [part for part in (path, *path.parents) if part.is_relative_to(tmp_path)]
        return not any(part.match(rule) for part in parts for rule in MANIFEST["backup_exclude"])

    return kept


def test_backups_hold_what_the_user_made_and_nothing_that_can_be_made_again(tmp_path, kept):
    catalogue, phrases = Catalogue(tmp_path, None), SpeechService(local_settings(tmp_path)).phrases
    voices = VibeVoiceFiles(catalogue).voices() + PiperFiles(catalogue).voices()
    converted = ConvertedWeights(tmp_path, tmp_path / "none", usable_targets()[0])
    made_again = [file.path for file in VibeVoiceFiles(catalogue).shared()] + [
        v.path for v in voices
    ]
    assert not any(map(kept, [*made_again, phrases.cache.path]))
    assert not kept(converted.folder / "layer") and not kept(converted.kernels_folder / "code")
    settings = SettingsSource({"data_dir": str(tmp_path)}).path
    assert all(map(kept, [settings, phrases.book.path, tmp_path / "pronunciations.txt"]))


def test_backups_skip_the_files_that_come_and_go_with_a_save(tmp_path, kept, monkeypatch):
    book, seen = SpeechService(local_settings(tmp_path)).phrases.book, set()
    book.add("Hello.", "voice")
    with closing(sqlite3.connect(book.path)) as db:
        db.execute("BEGIN")
        db.execute("CREATE TABLE half_done (x)")
        seen |= {*tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", lambda _: seen.update(tmp_path.iterdir()))
    SettingsSource({"data_dir": str(tmp_path)}).update({"speed": 1.2})
    gone = [path for path in seen if not path.exists()]
    assert len(gone) == 2 and not any(map(kept, gone))


def test_the_image_is_debian_without_torch():
    arguments = dict(rest.split("=") for name, rest in instructions() if name == "ARG")
    assert only("FROM") == "${BASE}"
    assert re.fullmatch(r"python:3\.\d+-slim-\w+", arguments["BASE"])
    assert "torch" not in PINS and not any("torch" in rest for _, rest in instructions())


def test_the_image_has_every_package_that_the_server_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("piper", "vad", "codecs")]
    for needed in map(Requirement, sum(extras, project["dependencies"])):
        assert PINS[canonicalize_name(needed.name)] in needed.specifier, needed


def test_the_notice_names_every_package_under_a_copyleft_licence():
    notice = (ROOT / "addon" / "NOTICE.md").read_text()
    for package in metadata.distributions():
        name, about = canonicalize_name(package.name), package.metadata
        licence = about.get("License-Expression") or about.get("License", "")[:80]
        if name in PINS and re.search("[GM]PL", f"{licence} {about.get_all('Classifier')}"):
            assert f"`{name}`" in notice
