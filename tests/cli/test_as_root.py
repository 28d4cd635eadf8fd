"""Commands under `sudo`, in a data folder that belongs to the service."""

import os

import pytest

from tests.support import run_command
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.settings.ownership import ensure_file, new_file

SERVICE = (4321, 4322)


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    try:
        os.chown(folder, *SERVICE)
    except OSError:
        pytest.skip("only root can give a folder away")
    return folder


def owner(path):
    return path.lstat().st_uid, path.lstat().st_gid


def not_the_services(folder):
    return [path for path in folder.rglob("*") if owner(path) != SERVICE]


def test_commands_leave_their_files_to_the_service(data, tiny, tmp_path):
    flags = [f"--model={tiny}", f"--data-dir={data}", "--device=cpu", "--precision=int8"]
    run_command("phrases", "add", "Good night.", *flags, check=True)
    text = "The front door is locked."
    run_command("say", text, "-o", tmp_path / "a.wav", "--seed=1", *flags, check=True)
    run_command("settings", "set", "speed", "1.1", *flags, check=True)
    for made in ("phrases.db", "settings.yaml", "cache/takes.db", "models/converted/*/*.int8"):
        assert any(data.glob(made)), made
    assert not_the_services(data) == list(data.glob("models/converted/kernels/*-0.bin"))


async def test_downloads_and_voice_lists_are_the_services(data, tiny, hub, fake, start):
    await fetch(VibeVoiceFiles(Catalogue(data, None, hub.publish_model(tiny))).shared())
    await start(await fake(), data_dir=data)
    assert any(data.glob("models/*/.checked/*")) and any(data.glob("cache/remotes/*"))
    assert not not_the_services(data)


@pytest.mark.parametrize("make", [ensure_file, lambda path: new_file(path).close()])
def test_a_link_gives_the_service_no_file_of_roots(data, tmp_path, make):
    (roots := tmp_path / "roots").write_text("private")
    (data / "link").symlink_to(roots)
    make(data / "link")
    assert (roots.read_text(), owner(roots)) == ("private", owner(tmp_path))
