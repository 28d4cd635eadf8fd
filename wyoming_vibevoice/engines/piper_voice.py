"""The only importer of `piper`, which is optional and under the GPL."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import soxr
from piper import PiperConfig, PiperVoice

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.errors import VoiceError, explain

MAX_PHONEMES = 300  # in one inference, whose memory grows with the square of its length
_PHONEME_MARKUP = re.compile(r"\[(?=\[)")  # Piper takes [[this]] for phonemes


class LoadedPiperVoice:
    def __init__(self, path: Path, threads: int) -> None:
        try:
            settings = path.with_name(f"{path.name}.json").read_bytes()
            self._config = PiperConfig.from_dict(json.loads(settings))
            self._session = _open_session(path, threads)
            self.synthesis().say("Test.")  # starts the phonemiser, and shows that there is one
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise VoiceError(f"cannot use the Piper voice {path}: {explain(error)}") from error

    def synthesis(self) -> "Synthesis":
        return Synthesis(self._session, self._config)


def _open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False  # an arena never shrinks
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # VibeVoice may be next
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Synthesis:
    """One reply's use of a voice. It stands in for Piper's session, so that it can be aborted."""

    def __init__(self, session: onnxruntime.InferenceSession, config: PiperConfig) -> None:
        self._session: onnxruntime.InferenceSession | None = session
        self._config = config
        self._options = onnxruntime.RunOptions()
        self._options.log_severity_level = 4  # an abort is not an error

    def say(self, sentence: str) -> Samples:
        voice = PiperVoice(self, self._config)
        parts = [
            voice.phoneme_ids_to_audio(voice.phonemes_to_ids(part))
            for phonemes in voice.phonemize(_PHONEME_MARKUP.sub("[ ", sentence))
            for part in _short_parts(phonemes)
        ]
        samples = np.concatenate([silence(0), *parts])
        resampled: Samples = soxr.resample(samples, self._config.sample_rate, SAMPLE_RATE)
        return resampled

    def abort(self) -> None:
        """It lets go of the voice, which a failure's traceback would otherwise keep in memory."""
        self._options.terminate, self._session = True, None

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> Any:
        if not (session := self._session):
            raise CancelledError
        return session.run(outputs, inputs, self._options)


def _short_parts(phonemes: list[str]) -> Iterator[list[str]]:
    """Cut after a comma, else between words, and never just before the end."""
    while len(phonemes) > MAX_PHONEMES:
        places = range(min(MAX_PHONEMES, len(phonemes) - MAX_PHONEMES // 4), MAX_PHONEMES // 4, -1)
        cut = max(places, key=lambda at: (phonemes[at - 1] == ",", phonemes[at] == " "))
        yield phonemes[:cut]
        phonemes = phonemes[cut:]
    if phonemes:
        yield phonemes
