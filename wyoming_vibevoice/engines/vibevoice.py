"""VibeVoice as an engine: its files, its voices, and loading it."""

import asyncio
import gc
import logging
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines import Abilities, Engine, Output, Runtime
from wyoming_vibevoice.engines.forecast import Forecast
from wyoming_vibevoice.engines.precision import AutoPrecision
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.engines.runner_client import RunnerClient
from wyoming_vibevoice.engines.self_check import SelfCheck
from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.engines.vibevoice_fit import Fit
from wyoming_vibevoice.engines.voice_cache import VoiceCache
from wyoming_vibevoice.errors import DownloadError, UnavailableError, VoiceError
from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import OnProgress, fetch, fetch_at_leisure
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.machine import collect_and_return_memory
from wyoming_vibevoice.model.backends.choice import idle_gpu_notice, runs_on_gpu
from wyoming_vibevoice.model.backends.requirements import needs_torch
from wyoming_vibevoice.model.loaded import LoadedModel, open_model
from wyoming_vibevoice.model.network.config import sizes
from wyoming_vibevoice.model.network.weights import Layers
from wyoming_vibevoice.model.runtime.builder import NetworkBuilder
from wyoming_vibevoice.model.runtime.forecast import forecast_factor
from wyoming_vibevoice.model.runtime.precision_check import check_precision
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.text import Piece

_LOGGER = logging.getLogger(__name__)

LOADED_VOICES = 8  # about 10 MB each


class VibeVoiceEngine(Engine):
    name, title = VibeVoiceFiles.engine, "VibeVoice"
    abilities = Abilities(seeded=True, flowing=True)
    credit = "Microsoft", "https://github.com/microsoft/VibeVoice"
    precision: AutoPrecision
    self_check: SelfCheck
    model: LoadedModel  # these exist from `load` to `unload`
    runner: RunnerClient
    precision_reason: str

    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self._files = VibeVoiceFiles(catalogue)
        self.default_voice = self._files.entry["default_voice"]
        self.precision, self.fit = AutoPrecision(self.title), Fit(settings)
        self._settings = settings
        self._voice_cache = VoiceCache(lambda path: self.model.read_voice(path), LOADED_VOICES)
        decides = bool(self.files() and self._files.entry.get("self_check"))
        self.self_check = SelfCheck(settings.data_dir, decides=decides)
        self.forecast = Forecast(self.title, self._needs_forecast, self._time_kernels)
        self._opened: NetworkBuilder | None = None
        self._comparing = asyncio.Lock()  # the precision check has the device to itself
        self._loaded = False
        self._closing = threading.Event()

    @property
    def slots(self) -> int | None:
        return self.runner.slots if self._loaded else None

    @property
    def runtime(self) -> Runtime | None:
        if not self._loaded:
            return None
        return Runtime(self.model.device, self.model.precision, self.precision_reason)

    def gpu_bytes(self) -> int:
        on_cuda = self._loaded and self.model.device.startswith("cuda")
        return self.model.gpu_bytes() if on_cuda else 0

    def files(self) -> list[RemoteFile]:
        return self._files.shared()

    def memory_if_short(self, room_bytes: float) -> dict[str, float]:
        return self.fit.memory_if_short(room_bytes)

    def preview_fit(self) -> str | None:
        self.precision.why_int4 = self.fit.preview(self.files())
        return self.precision.why_int4

    async def check_fit(self, fallback_bytes: float, *, last: bool) -> None:
        if why_int4 := await self.fit.check(self.files(), fallback_bytes, last):
            self.precision.keep_to_int4(why_int4)

    def fingerprint(self) -> str:
        return f"{self._model_identity()} {self._settings.device} {self._settings.precision}"

    def voices(self) -> list[Voice]:
        return self._files.voices()

    async def download(self, report: OnProgress) -> None:
        if not self._loaded:
            await fetch(self.files(), report)
            for voice in (await asyncio.to_thread(self._voices_default_first))[:1]:
                with suppress(DownloadError):  # the model can be tried without it
                    await fetch(voice.downloads)

    async def open(self) -> None:
        self._opened = self._opened or await asyncio.to_thread(self._open)

    async def check_precision(self) -> None:
        assert self._opened
        async with self._comparing:
            await asyncio.to_thread(self._check_precision, self._opened)

    async def load(self) -> None:
        if self._loaded:
            return
        started = time.monotonic()
        await self.open()
        self.model, self.precision_reason = await asyncio.to_thread(self._read_model)
        self.runner = RunnerClient(self.model)
        self._loaded = True
        self.precision.may_reduce = (self._settings.precision, self.model.device) == ("auto", "cpu")
        _LOGGER.info(
            "Loaded VibeVoice on %s (precision %s, threads %d) in %.1f s",
            self.model.device,
            self.model.precision,
            self._settings.threads,
            time.monotonic() - started,
        )

    async def stock_up(self, pause_s: float, retry_s: float) -> None:
        voices = await asyncio.to_thread(self._voices_default_first)
        language = [base_language(voice.languages[0]) for voice in voices[:1]]
        voices.sort(key=lambda v: (not v.downloaded, [base_language(v.languages[0])] != language))
        await fetch_at_leisure([voice.downloads for voice in voices], pause_s, retry_s)

    async def prepare(self, voice: Voice) -> None:
        if self._loaded:
            await self._voice_cache.get(voice)
        if not self._loaded:  # a reply may have waited for its turn meanwhile
            raise UnavailableError("VibeVoice has been unloaded")

    def is_prepared(self, voice: Voice) -> bool:
        return voice in self._voice_cache

    def forget(self, voice: Voice) -> None:
        self._voice_cache.forget(voice)

    async def speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest, listener: Listener
    ) -> AsyncGenerator[Output]:
        async with self._comparing:
            pass
        await self.prepare(voice)
        prefix = await self._voice_cache.get(voice)
        stream = self.runner.open(
            text, prefix, base_language(voice.languages[0]), request, listener
        )
        try:
            while (output := await stream.next()) is not None:
                yield output
        finally:
            await stream.close()

    async def speak_raw(self, text: str, voice: Voice, seed: int | None) -> AsyncGenerator[Samples]:
        """The reference loop, for a process that does nothing else with the model."""
        frames = self.model.speak_raw(text, await self._voice_cache.get(voice), seed)
        while (frame := await asyncio.to_thread(lambda: next(frames, None))) is not None:
            yield frame

    async def unload(self) -> None:
        self._opened = None
        if not self._loaded:
            return
        self._loaded = self.precision.may_reduce = False
        await self._voice_cache.close()
        await self.runner.stop()
        await asyncio.to_thread(self._forget)

    async def close(self) -> None:
        self._closing.set()
        await self._voice_cache.close()
        if self._loaded:
            await self.runner.stop()

    def _needs_forecast(self) -> bool:
        """While its weights are still to be downloaded, and our own kernels would run them."""
        asked, weights = (
            self._settings,
            [f for f in self.files() if f.path.suffix == ".safetensors"],
        )
        if "sizes" not in self._files.entry or all(file.path.exists() for file in weights):
            return False
        return not (needs_torch(asked.device, asked.precision) or runs_on_gpu(asked))

    def _time_kernels(self) -> float:
        asked, config = self._settings, sizes(self._files.entry["sizes"])
        try:
            return forecast_factor(config, asked.threads, asked.data_dir, self._closing)
        finally:
            collect_and_return_memory()

    def _voices_default_first(self) -> list[Voice]:
        chosen, own = self._settings.default_voice, self.default_voice
        return sorted(self.voices(), key=lambda voice: (voice.name != chosen, voice.name != own))

    def _voice_paths(self) -> list[Path]:
        return [voice.path for voice in self._voices_default_first() if voice.path]

    def _model_identity(self) -> list[str]:
        return [file.checksum for file in self.files()] or [
            identity(self._files.folder / name)
            for name in ("config.json", "model.safetensors", "tokenizer.json")
        ]

    def _open(self) -> NetworkBuilder:
        asked, check = self._settings, self.self_check
        settings = replace(asked, precision="int4") if self.precision.why_int4 else asked
        opened = open_model(self._files.folder, settings, self._closing)
        backend = opened.backend
        check.select(
            f"{self._model_identity()} {backend.kernels()}", backend.device, backend.precision
        )
        opened.layers.raised = check.record.raised
        return opened

    def _check_precision(self, opened: NetworkBuilder) -> None:
        if self._loaded:  # its network stays as it is
            opened = replace(opened, layers=Layers(built=dict(opened.layers.built)))
        for path in self._voice_paths():
            with suppress(VoiceError):  # the replies that want it report that
                self.self_check.update(precision=check_precision(opened, path, self._closing))
                break
        collect_and_return_memory()

    def _read_model(self) -> tuple[LoadedModel, str]:
        """With the reason for its precision."""
        asked, why_int4 = self._settings, self.precision.why_int4
        model = LoadedModel(
            self._files.folder, asked, opened=self._opened, voices=self._voice_paths()
        )
        if asked.precision != "auto":
            return model, f"The precision setting chose {model.precision}."
        if why_int4:
            reason = f"It uses the precision int4 because {why_int4}."
        else:
            reason = f"It uses the precision {model.precision}, the usual choice for this device."
        notice = idle_gpu_notice(asked) if model.device == "cpu" else None
        return model, f"{reason} {notice}" if notice else reason

    def _forget(self) -> None:
        """Unmapping a gigabyte is no work for the event loop."""
        backend = self.model.backend
        del self.model, self.runner, self.precision_reason
        gc.collect()
        backend.release_memory()
