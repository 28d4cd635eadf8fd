"""On a real disk of a few megabytes, mounted where only one child process sees it."""

import subprocess

import pytest

from tests.store.support import finish, start

PRIVATE = ["unshare", "--user", "--map-root-user", "--mount"]
_PRELUDE = """
        from contextlib import suppress
        from wyoming_vibevoice.settings.space import free_bytes, held_bytes

        cache, book = TakeCache(folder, 200_000_000), PhraseBook(folder)

        def fill_cache():
            for n in range(60):
                assert cache.put(str(n), take(n, 48_000), n)

        def fill_disk(leaving=0):
            (folder / "ballast").write_bytes(bytes(free_bytes(folder) - leaving))
"""


@pytest.fixture
def on_small_disk(tmp_path):
    mount = 'mount -t tmpfs -o size=6m none "$0" && exec "$@"'
    launcher = [*PRIVATE, "sh", "-c", mount, tmp_path]
    try:
        subprocess.run([*launcher, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system allows no mounts of one's own")
    return lambda code: finish(start(tmp_path, _PRELUDE + code, launcher=launcher))


def test_the_cache_leaves_room_and_keeps_the_latest(on_small_disk):
    assert not on_small_disk("""
        fill_cache()
        assert free_bytes(folder) > 2_500_000
        assert cache.size()[1] > 2_500_000
        assert cache.best("0") is None
        book.pin("a", "ada", cache.best("59"), 1)
        book.pin("a", "ada", cache.best("58"), 1)
        assert same(cache.best("57"), take(57, 48_000))
    """)


@pytest.mark.parametrize("leaving", [0, 400_000])
@pytest.mark.parametrize("first", ["", "book.pin('a', 'ada', take(9, 48_000), 1)"])
def test_a_pin_takes_the_room_of_a_cache_that_is_open(on_small_disk, first, leaving):
    logged = on_small_disk(f"""
        {first}
        fill_cache()
        fill_disk({leaving})
        book.pin("a", "ada", take(1, 240_000), 1)
        assert same(book.pinned("a", "ada"), take(1, 240_000))
        assert cache.best("59") is None
        assert cache.put("again", take(1), 1)
    """)
    [warning] = logged.splitlines()
    assert "is full, so the cache was cleared" in warning


@pytest.mark.parametrize(("leaving", "keeps_some"), [(0, False), (1_600_000, True)])
def test_the_cache_shrinks_when_other_files_fill_the_disk(on_small_disk, leaving, keeps_some):
    assert not on_small_disk(f"""
        fill_cache()
        fill_disk({leaving})
        cache.give_way()
        assert free_bytes(folder) >= max(2_000_000, cache.size()[1])
        assert bool(cache.best("59")) == {keeps_some}
    """)


def test_settings_take_the_room_of_the_cache_and_then_name_the_cause(on_small_disk):
    logged = on_small_disk("""
        from wyoming_vibevoice.cli import main

        fill_cache()
        fill_disk()
        assert main(["settings", "set", "speed", "1.5", f"--data-dir={folder}"]) == 0
        (folder / "ballast").rename(folder / "more")
        fill_disk()
        assert main(["settings", "set", "speed", "2", f"--data-dir={folder}"]) == 1
        assert "1.5" in (folder / "settings.yaml").read_text()
    """)
    assert "settings.yaml cannot be written: No space left" in logged
