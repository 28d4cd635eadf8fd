import asyncio
import shutil
from contextlib import asynccontextmanager, suppress

import pytest

from wyoming_vibevoice.settings import watch


def write(path, text="a"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def watching(monkeypatch):
    """Gives `after(*steps)`: the changes reported for steps taken one before each look."""
    steps, look = [], watch._look

    def stepped_look(folder):
        if steps:
            steps.pop(0)()
        return look(folder)

    monkeypatch.setattr(watch, "_look", stepped_look)

    @asynccontextmanager
    async def watching(folder):
        seen = []

        async def collect():
            await anext(saves := watch.changes(folder, poll_s=0.001))
            async for _ in saves:
                seen.append(None)

        async def after(*actions, rest=3):
            seen.clear()
            steps.extend([lambda: None, *actions, *[lambda: None] * rest])
            while steps and not task.done():  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            return len(seen)

        task = asyncio.create_task(collect())
        yield after
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    return watching


@pytest.mark.parametrize("name", ["settings.yaml", "pronunciations.txt", "voices/en-Ada.pt"])
async def test_each_way_of_saving_is_reported_once(watching, tmp_path, name):
    path = tmp_path / "made-later" / name
    async with watching(tmp_path / "made-later") as after:
        assert await after(lambda: write(path)) == 1
        assert await after(lambda: write(path, ""), lambda: write(path, "bb")) == 1
        assert await after(lambda: write(tmp_path / "draft", "cc").replace(path)) == 1
        assert await after(path.unlink, lambda: write(path, "ddd")) == 1
        assert await after(path.unlink, lambda: path.symlink_to(write(tmp_path / "real"))) == 1
        assert await after(lambda: write(tmp_path / "real", "ee")) == 1
        assert await after(lambda: shutil.rmtree(tmp_path / "made-later")) == 1


async def test_other_files_are_not_reported(watching, tmp_path):
    write(tmp_path / "settings.yaml")
    others = ["cache.sqlite", "models/vibevoice/voices/a.pt", ".settings.yaml.swp"]
    async with watching(tmp_path) as after:
        assert await after(*(lambda name=name: write(tmp_path / name) for name in others)) == 0


async def test_a_long_copy_of_a_voice_holds_no_setting_up(watching, tmp_path):
    copying = [lambda n=n: write(tmp_path / "voices" / "a.pt", "a" * n) for n in range(5)]
    async with watching(tmp_path) as after:
        assert await after(lambda: write(tmp_path / "settings.yaml"), *copying, rest=0) >= 1
