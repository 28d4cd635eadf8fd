"""Whether VibeVoice fits this machine, found out before gigabytes are downloaded or loaded."""

import asyncio
import logging
import shutil
from pathlib import Path

from wyoming_vibevoice import machine
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.errors import DownloadError, ModelError, SpeechError
from wyoming_vibevoice.files.catalogue import Catalogue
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
FALLBACK_BYTES = 0.6e9  # Piper speaks during the download, and is still there for the load
RECOVERY_BYTES = 0.3e9  # so that a machine on the edge does not pass by chance at a later try
VOICES_DISK_BYTES = 0.2e9  # VibeVoice's, and one of Piper's
CONVERTED_DISK_BYTES = {"int4": 0.59e9, "int8": 0.76e9}
BOTH_DISK_BYTES = 0.94e9  # they share files
LOOKS, LOOK_EVERY_S = 7, 0.5

_ADVICE = "free some, or use another machine as a remote engine"


class Fit:
    """A pass is final, so an engine that has worked is never turned away for a busy moment."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._passed = self._was_short = False
        self._why_int4: str | None = None

    async def check(self, settings: Settings) -> str | None:
        """Why `auto` must take int4, if it must.

        Raises if nothing fits, and a later engine can speak in its place.
        """
        # Nothing is known of the size of a --model folder, which has no files to fetch.
        if self._passed or not (files := self._catalogue.model_files()):
            return self._why_int4
        missing = await asyncio.to_thread(lambda: [f for f in files if not f.path.exists()])
        engines = installed_engines(settings)
        try:
            memory = await self._check_memory(settings, bool(missing) and "piper" in engines)
            disk = await asyncio.to_thread(check_disk, settings, missing)
            self._why_int4 = memory or disk
        except SpeechError as shortage:
            if engines[-1] != "vibevoice":
                raise
            _LOGGER.warning("Trying VibeVoice, as no engine follows it, although %s", shortage)
            if len(_choices(settings)) > 1 and not await asyncio.to_thread(runs_on_gpu, settings):
                self._why_int4 = f"int8 would not fit, and int4 may not either: {shortage}"
        if self._why_int4:
            _LOGGER.warning("VibeVoice takes int4, as %s", self._why_int4)
        self._passed = True
        return self._why_int4

    async def _check_memory(self, settings: Settings, fallback: bool) -> str | None:
        extra = fallback * FALLBACK_BYTES + self._was_short * RECOVERY_BYTES
        wanted, least = (size + extra for size in memory_needed(settings))
        spare = " (with some to spare, as it was short before)" * self._was_short
        looks = [await asyncio.to_thread(room_bytes)]
        if looks[0] < wanted and await asyncio.to_thread(runs_on_gpu, settings):
            return None
        # A moment's use must not turn it away, nor a moment's lull let it in.
        while len(looks) < LOOKS and (
            looks[-1] >= least if self._was_short else looks[-1] < wanted
        ):
            await asyncio.sleep(LOOK_EVERY_S)
            looks.append(await asyncio.to_thread(room_bytes))
        room = min(looks) if self._was_short else max(looks)
        self._was_short = room < least
        if self._was_short:
            raise ModelError(
                f"this machine has too little memory: {room / 1e9:.2f} GB is available, "
                f"and {least / 1e9:.2f} GB is needed{spare}; {_ADVICE}"
            )
        return no_room_for_int8("memory", room, wanted) + spare if room < wanted else None


def installed_engines(settings: Settings) -> list[str]:
    """In their order. A Piper that is not installed is no fallback."""
    return [name for name in settings.engine_order if name != "piper" or PiperEngine.installed()]


def memory_needed(settings: Settings) -> tuple[float, float]:
    """To run VibeVoice on a CPU: in the precision that is preferred, and at the least."""
    sizes = [MEMORY_BYTES[precision] for precision in _choices(settings)]
    return sizes[0], sizes[-1]


def room_bytes() -> int:
    return machine.available_bytes() + machine.resident_bytes()


def no_room_for_int8(what: str, room: float, needed: float) -> str:
    return (
        f"int8 would not fit: {room / 1e9:.2f} GB of {what} was available, "
        f"and it needs {needed / 1e9:.2f} GB"
    )


def check_disk(settings: Settings, missing: list[RemoteFile]) -> str | None:
    """Why `auto` must take int4, if it must. Raises if there is no room to download."""
    if not any(file.path.suffix == ".safetensors" for file in missing):
        why_int4, converted = _check_disk_beside_int4(settings), [0.0]
    else:
        why_int4, converted = None, [CONVERTED_DISK_BYTES.get(p, 0) for p in _choices(settings)]
    if not missing:
        return why_int4
    folder = next(path for path in missing[0].path.absolute().parents if path.exists())
    free, download = shutil.disk_usage(folder).free, space_needed(missing) + VOICES_DISK_BYTES
    if converted[0] and free < download + converted[0] and runs_on_gpu(settings):
        converted = [0.0]
    wanted, least = download + converted[0], download + converted[-1]
    if free < least:
        raise DownloadError(
            f"this machine has too little disk space: {folder} has {free / 1e9:.2f} GB free, "
            f"and {least / 1e9:.2f} GB is needed; {_ADVICE}"
        )
    return no_room_for_int8("disk space", free, wanted) if free < wanted else why_int4


def _check_disk_beside_int4(settings: Settings) -> str | None:
    """A disk that had room for int4 alone must not be filled with int8 at the next start."""
    folder = settings.data_dir / "models" / "converted"
    if len(_choices(settings)) == 1 or not any(folder.glob("*/*.int4")):
        return None
    if (held := _bytes_in(folder)) >= CONVERTED_DISK_BYTES["int8"]:
        return None
    free, needed = shutil.disk_usage(folder).free, BOTH_DISK_BYTES - held + SPARE_DISK_BYTES
    if free >= needed or runs_on_gpu(settings):
        return None
    return no_room_for_int8("disk space", free, needed)


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*/*"))


def _choices(settings: Settings) -> list[str]:
    """On a CPU, the preferred one first."""
    if settings.precision != "auto":
        return [settings.precision]
    return ["int8", "int4"] if settings.device in ("auto", "cpu") else ["int8"]
