import errno
import fcntl
import os
import random
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from wyoming_vibevoice.errors import SaveError
from wyoming_vibevoice.settings import SettingsSource, storage

COUNTER = """
import os, sys
from wyoming_vibevoice.settings import SettingsSource
source = SettingsSource({"data_dir": sys.argv[1]})
count = source.read().cache_mb
while True:
    count += 1
    source.update({"cache_mb": count, "voice": f"v{count}"})
    os.write(1, b"%d\\n" % count)
"""


@pytest.fixture
def source(tmp_path):
    return SettingsSource({"data_dir": str(tmp_path / "new" / "data")})


def test_kill_9_loses_no_acknowledged_setting(source):
    source.update({"speed": 1.5})
    rng = random.Random(5)
    for _ in range(12):
        command = [sys.executable, "-c", COUNTER, source.path.parent]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            first = child.stdout.readline()
            time.sleep(rng.uniform(0, 0.03))
            child.kill()
            acknowledged = int((first + child.stdout.read()).split()[-1])
        settings = source.read()
        assert settings.cache_mb in (acknowledged, acknowledged + 1)
        assert (settings.voice, settings.sound.speed) == (f"v{settings.cache_mb}", 1.5)
        assert len(list(source.path.parent.iterdir())) <= 2


def test_the_content_is_on_disk_before_the_rename_and_the_folder_after(source, monkeypatch):
    source.update({"steps": 1})
    source.path.with_name(".settings.yaml.new").write_text("left by a killed wri")
    synced = []

    def fsync(file):
        synced.append((stat.S_ISDIR(os.fstat(file).st_mode), source.read().steps))

    monkeypatch.setattr(os, "fsync", fsync)
    source.update({"steps": 2})
    assert synced == [(False, 1), (True, 2)]
    assert list(source.path.parent.iterdir()) == [source.path]


def test_a_full_disk_keeps_the_old_file(source, monkeypatch):
    def fsync(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    source.update({"steps": 1})
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(SaveError, match="cannot be written: No space"):
        source.update({"steps": 2})
    assert (source.read().steps, list(source.path.parent.iterdir())) == (1, [source.path])


def test_writers_at_the_same_time_lose_nothing(source):
    names = ["steps", "threads", "cache_mb", "tail_ms", "lead_in_ms", "max_queue"]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: [source.update({name: n}) for n in (1, 2, 3)], names))
    assert source.stored() == dict.fromkeys(names, 3)


def test_a_stuck_writer_is_not_waited_for_without_end(source):
    source.update({"steps": 1})
    folder = os.open(source.path.parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with pytest.raises(SaveError, match="being written by another program"):
        storage.change(source.path, lambda _: b"steps: 2\n", wait_s=0.05)
    os.close(folder)


def test_a_new_file_is_private_and_an_old_one_keeps_its_mode_and_link(source, tmp_path):
    source.update({"steps": 1})
    assert source.path.read_text() == "version: 1\nsteps: 1\n"
    assert stat.S_IMODE(source.path.stat().st_mode) == 0o600
    target = source.path.rename(tmp_path / "elsewhere.yaml")
    target.chmod(0o664)
    source.path.symlink_to(target)
    source.update({"steps": 2})
    assert source.path.is_symlink()
    assert (stat.S_IMODE(target.stat().st_mode), source.read().steps) == (0o664, 2)
