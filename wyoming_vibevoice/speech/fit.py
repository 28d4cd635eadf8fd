"""Whether VibeVoice fits this machine, found out before gigabytes are downloaded or loaded."""

import asyncio
import logging
import shutil

from wyoming_vibevoice import machine
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.errors import DownloadError, ModelError, SpeechError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import space_needed
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.model.backends.choice import runs_on_gpu
from wyoming_vibevoice.settings import Settings

_LOGGER = logging.getLogger(__name__)

# Of the whole process on a CPU: the measured peaks and a little more. 16 bits is an estimate.
MEMORY_BYTES = {"int8": 1.4e9, "bfloat16": 2.2e9, "float16": 2.2e9, "float32": 3.6e9}
STAND_IN_BYTES = 0.6e9  # Piper speaks during the download, and is still there for the load
RECOVERY_BYTES = 0.3e9  # so that a machine on the edge does not pass by chance at a later try
VOICES_DISK_BYTES = 0.2e9  # VibeVoice's, and one of Piper's
CONVERTED_DISK_BYTES = 0.77e9
LOOKS, LOOK_EVERY_S = 7, 0.5

_ADVICE = "free some, or use another machine as a remote engine"


class Fit:
    """A pass is final, so an engine that has worked is never turned away for a busy moment."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._passed = self._was_short = False

    async def check(self, settings: Settings) -> None:
        """Raises if it does not fit, and a later engine can speak in its place."""
        # Nothing is known of the size of a --model folder, which has no files to fetch.
        if self._passed or not (files := self._catalogue.model_files()):
            return
        missing = await asyncio.to_thread(lambda: [f for f in files if not f.path.exists()])
        engines = [e for e in settings.engine_order if e != "piper" or PiperEngine.installed()]
        try:
            await self._check_memory(settings, stand_in=bool(missing) and "piper" in engines)
            await asyncio.to_thread(_check_disk, settings, missing)
        except SpeechError as shortage:
            if engines[-1] != "vibevoice":
                raise
            _LOGGER.warning("Trying VibeVoice, as no engine follows it, although %s", shortage)
        self._passed = True

    async def _check_memory(self, settings: Settings, *, stand_in: bool) -> None:
        needed = memory_needed(settings)
        needed += stand_in * STAND_IN_BYTES + self._was_short * RECOVERY_BYTES
        spare = " (with some to spare, as it was short before)" * self._was_short
        looks = [await asyncio.to_thread(room_bytes)]
        if looks[0] < needed and await asyncio.to_thread(runs_on_gpu, settings):
            return
        # A moment's use must not turn it away, nor a moment's lull let it in.
        while len(looks) < LOOKS and (looks[-1] >= needed) == self._was_short:
            await asyncio.sleep(LOOK_EVERY_S)
            looks.append(await asyncio.to_thread(room_bytes))
        self._was_short = looks[-1] < needed
        if self._was_short:
            raise ModelError(
                f"this machine has too little memory: {looks[-1] / 1e9:.2f} GB is available, "
                f"and {needed / 1e9:.1f} GB is needed{spare}; {_ADVICE}"
            )


def memory_needed(settings: Settings) -> float:
    """To run VibeVoice on a CPU."""
    return MEMORY_BYTES.get(settings.precision, MEMORY_BYTES["int8"])


def room_bytes() -> int:
    return machine.available_bytes() + machine.resident_bytes()


def _check_disk(settings: Settings, missing: list[RemoteFile]) -> None:
    if not missing:
        return
    folder = next(path for path in missing[0].path.absolute().parents if path.exists())
    free, needed = shutil.disk_usage(folder).free, space_needed(missing) + VOICES_DISK_BYTES
    converts = settings.precision in ("auto", "int8") and any(
        file.path.suffix == ".safetensors" for file in missing
    )
    if converts and free < needed + CONVERTED_DISK_BYTES and not runs_on_gpu(settings):
        needed += CONVERTED_DISK_BYTES
    if free < needed:
        raise DownloadError(
            f"this machine has too little disk space: {folder} has {free / 1e9:.2f} GB free, "
            f"and {needed / 1e9:.1f} GB is needed; {_ADVICE}"
        )
