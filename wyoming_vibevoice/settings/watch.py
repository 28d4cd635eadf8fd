"""Noticing that the user has saved one of their files.

It polls: a few `stat` calls a second also see through symlinks, network shares and folders that
are made later, where inotify does not, and a download beside these files wakes nobody.
"""

import asyncio
import os
from collections.abc import AsyncGenerator
from pathlib import Path

from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.settings.source import FILE_NAME

POLL_S = 1.0

_State = dict[str, str]  # the identity of each file at or under one watched path


async def changes(
    data_dir: Path, voices_dir: Path | None = None, poll_s: float = POLL_S
) -> AsyncGenerator[None]:
    """Yields once it is watching, and then whenever a watched file has changed and rested."""
    voices = voices_dir or data_dir / "voices"
    paths = [data_dir / FILE_NAME, data_dir / "pronunciations.txt", voices]
    reported = previous = await asyncio.to_thread(_look, paths)
    yield
    while True:
        await asyncio.sleep(poll_s if previous == reported else poll_s / 4)
        now = await asyncio.to_thread(_look, paths)
        # Each rests by itself, so that a long copy into voices/ holds no setting up.
        rested = {name: state for name, state in now.items() if state == previous[name]}
        previous = now
        if any(state != reported[name] for name, state in rested.items()):
            reported = reported | rested
            yield


def _look(paths: list[Path]) -> dict[Path, _State]:
    return {path: _state(path) for path in paths}


def _state(path: Path) -> _State:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return {str(file): identity(file) for file in (path, *inside)}
