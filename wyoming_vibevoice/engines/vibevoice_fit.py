"""Whether VibeVoice fits this machine, found out before gigabytes are downloaded or loaded."""

import asyncio
import logging
import shutil

from wyoming_vibevoice import machine
from wyoming_vibevoice.engines import ShortageError
from wyoming_vibevoice.errors import DownloadError, ModelError
from wyoming_vibevoice.files.download import SPARE_DISK_BYTES, space_needed
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.model.backends.choice import runs_on_gpu
from wyoming_vibevoice.settings import Settings

_LOGGER = logging.getLogger(__name__)

# Of the whole process on a CPU: the measured peaks and a little more. 16 bits is an estimate.
MEMORY_BYTES = {
    **{"int4": 0.88e9, "int8": 1.05e9},
    **{"bfloat16": 2.2e9, "float16": 2.2e9, "float32": 3.6e9},
}
RECOVERY_BYTES = 0.3e9  # so that a machine on the edge does not pass by chance at a later try
VOICES_DISK_BYTES = 0.2e9  # its own, and one of a fallback's
CONVERTED_DISK_BYTES = {"int4": 0.59e9, "int8": 0.76e9}
BOTH_DISK_BYTES = 0.94e9  # they share files
LOOKS = 7

_ADVICE = "free some, or run VibeVoice on another machine"


class MemoryShortageError(ModelError, ShortageError):
    pass


class DiskShortageError(DownloadError, ShortageError):
    pass


class Fit:
    """A pass is final, so an engine that has worked is never turned away for a busy moment."""

    def __init__(self, settings: Settings, look_every_s: float = 0.5) -> None:
        self.look_every_s = look_every_s
        self._settings = settings
        self._passed = self._was_short = False
        self._why_int4: str | None = None
        # On a CPU, the preferred one first.
        self._choices = [settings.precision]
        if settings.precision == "auto":
            self._choices = ["int8", "int4"] if settings.device in ("auto", "cpu") else ["int8"]

    async def check(self, files: list[RemoteFile], fallback_bytes: float, last: bool) -> str | None:
        """Why `auto` must take int4, if it must. Raises if nothing fits, unless it is `last`."""
        # Nothing is known of the size of a --model folder, which has no files to fetch.
        if self._passed or not files:
            return self._why_int4
        missing = await asyncio.to_thread(_absent, files)
        try:
            # A fallback speaks during the download, and is still there for the load.
            memory = await self._check_memory(fallback_bytes if missing else 0)
            disk = await asyncio.to_thread(self._check_disk, missing)
            self._why_int4 = memory or disk
        except ShortageError as shortage:
            if not last:
                raise
            _LOGGER.warning("Trying VibeVoice, as it has no fallback, although %s", shortage)
            if len(self._choices) > 1 and not await asyncio.to_thread(runs_on_gpu, self._settings):
                self._why_int4 = f"int8 would not fit, and int4 may not either: {shortage}"
        if self._why_int4:
            _LOGGER.warning("VibeVoice uses the smaller precision int4, as %s", self._why_int4)
        self._passed = True
        return self._why_int4

    def preview(self, files: list[RemoteFile]) -> str | None:
        if not files:
            return None
        disk, room = self._check_disk(_absent(files)), machine.room_bytes()
        if len(needs := self.memory_if_short(room)) > 1:
            return _no_room_for_int8("memory", room, needs["int8"])
        return disk

    def memory_if_short(self, room: float) -> dict[str, float]:
        fits = room >= MEMORY_BYTES[self._choices[0]] or runs_on_gpu(self._settings)
        return {} if fits else {precision: MEMORY_BYTES[precision] for precision in self._choices}

    async def _check_memory(self, extra: float) -> str | None:
        extra += self._was_short * RECOVERY_BYTES
        wanted, least = (MEMORY_BYTES[self._choices[n]] + extra for n in (0, -1))
        spare = " (with some to spare, as it was short before)" * self._was_short
        looks = [await asyncio.to_thread(machine.room_bytes)]
        if looks[0] < wanted and await asyncio.to_thread(runs_on_gpu, self._settings):
            return None
        # A moment's use must not turn it away, nor a moment's lull let it in.
        while len(looks) < LOOKS and (
            looks[-1] >= least if self._was_short else looks[-1] < wanted
        ):
            await asyncio.sleep(self.look_every_s)
            looks.append(await asyncio.to_thread(machine.room_bytes))
        room = min(looks) if self._was_short else max(looks)
        self._was_short = room < least
        if self._was_short:
            raise MemoryShortageError(
                f"this machine has too little memory: {room / 1e9:.2f} GB is available, "
                f"and {least / 1e9:.2f} GB is needed{spare}; {_ADVICE}"
            )
        return _no_room_for_int8("memory", room, wanted) + spare if room < wanted else None

    def _check_disk(self, missing: list[RemoteFile]) -> str | None:
        """Why `auto` must take int4, if it must. Raises if there is no room to download."""
        if not any(file.path.suffix == ".safetensors" for file in missing):
            why_int4, converted = self._check_disk_beside_int4(), [0.0]
        else:
            why_int4, converted = None, [CONVERTED_DISK_BYTES.get(p, 0) for p in self._choices]
        if not missing:
            return why_int4
        folder = next(path for path in missing[0].path.absolute().parents if path.exists())
        free, download = shutil.disk_usage(folder).free, space_needed(missing) + VOICES_DISK_BYTES
        if converted[0] and free < download + converted[0] and runs_on_gpu(self._settings):
            converted = [0.0]
        wanted, least = download + converted[0], download + converted[-1]
        if free < least:
            raise DiskShortageError(
                f"this machine has too little disk space: {folder} has {free / 1e9:.2f} GB free, "
                f"and {least / 1e9:.2f} GB is needed; {_ADVICE}"
            )
        return _no_room_for_int8("disk space", free, wanted) if free < wanted else why_int4

    def _check_disk_beside_int4(self) -> str | None:
        """A disk that had room for int4 alone must not be filled with int8 at the next start."""
        folder = self._settings.data_dir / "models" / "converted"
        if len(self._choices) == 1 or not any(folder.glob("*/*.int4")):
            return None
        held = sum(path.stat().st_size for path in folder.glob("*/*"))
        if held >= CONVERTED_DISK_BYTES["int8"]:
            return None
        free, needed = shutil.disk_usage(folder).free, BOTH_DISK_BYTES - held + SPARE_DISK_BYTES
        if free >= needed or runs_on_gpu(self._settings):
            return None
        return _no_room_for_int8("disk space", free, needed)


def _absent(files: list[RemoteFile]) -> list[RemoteFile]:
    return [file for file in files if not file.path.exists()]


def _no_room_for_int8(what: str, room: float, needed: float) -> str:
    return (
        f"int8 would not fit: {room / 1e9:.2f} GB of {what} was available, "
        f"and it needs {needed / 1e9:.2f} GB"
    )
