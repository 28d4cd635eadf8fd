"""The only importer of `piper`, which is optional and under the GPL."""

import json
import os
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import soxr
from numpy.typing import NDArray
from piper import PhonemeType, PiperConfig, PiperVoice, SynthesisConfig, espeakbridge
from piper.const import BOS, PAD

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.engines.piper_leaks import stop_leaks
from wyoming_vibevoice.engines.piper_numbers import spell_numbers
from wyoming_vibevoice.engines.piper_timing import first_phonemes, with_durations
from wyoming_vibevoice.errors import VoiceError, explain

MAX_PHONEMES = 300  # in one inference, whose memory grows with the square of its length
_PHONEME_MARKUP = re.compile(r"\[(?=\[)")  # Piper takes [[this]] for phonemes
_NO_DIGITS = (PhonemeType.TEXT, PhonemeType.HEBREW)  # these phonemisers drop them
_MARKS = re.compile(r"[^\w'-]+")

stop_leaks(espeakbridge)


class LoadedPiperVoice:
    def __init__(self, path: Path, threads: int, downloads: Path) -> None:
        """Piper fetches the model of its pinyin phonemiser by itself, into `downloads`."""
        try:
            settings = path.with_name(f"{path.name}.json").read_bytes()
            self._phonemiser = Phonemiser(PiperConfig.from_dict(json.loads(settings)), downloads)
            self._session = _open_session(path, threads)
            self.synthesis().say("Test.")  # starts the phonemiser, and shows that there is one
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise VoiceError(f"cannot use the Piper voice {path}: {explain(error)}") from error

    def synthesis(self, speaker: str = "") -> "Synthesis":
        numbers = self._phonemiser.config.speaker_id_map
        if speaker and speaker not in numbers:
            raise VoiceError(f"the files of this Piper voice have no speaker {speaker!r}")
        return Synthesis(self._session, self._phonemiser, numbers[speaker] if speaker else None)


class Phonemiser:
    """One for a voice, since those of Arabic, Hebrew and Chinese each load a model."""

    def __init__(self, config: PiperConfig, downloads: Path) -> None:
        self.config = config
        self._voice = PiperVoice(None, config, download_dir=downloads)
        capitals = any(letter.isupper() for letter in config.phoneme_id_map)
        self._lower_case = config.phoneme_type == PhonemeType.TEXT and not capitals

    def __call__(self, text: str) -> list[list[str]]:
        """Each sentence's phonemes."""
        reads_digits = self.config.phoneme_type not in _NO_DIGITS
        text = spell_numbers(text, self.config.espeak_voice, reads_digits=reads_digits)
        text = _PHONEME_MARKUP.sub("[ ", text.lower() if self._lower_case else text)
        phonemes: list[list[str]] = self._voice.phonemize(text)
        return phonemes


def _open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False  # an arena never shrinks
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # VibeVoice may be next
    with ExitStack() as stack:
        model = _for_loading(with_durations(path.read_bytes()), stack)
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session._model_bytes = None  # it keeps them only to try other providers
    return session


def _for_loading(parts: list[bytes], stack: ExitStack) -> str | bytes:
    """A file in memory, if there can be one. ONNX Runtime stops all threads to copy bytes."""
    if hasattr(os, "memfd_create"):
        with suppress(OSError):
            stack.callback(os.close, file := os.memfd_create("piper voice"))
            with Path(name := f"/dev/fd/{file}").open("wb") as copy:
                copy.writelines(parts)
            return name
    return b"".join(parts)


class Synthesis:
    """One reply's use of a voice. It stands in for Piper's session, so that it can be aborted."""

    def __init__(
        self, session: onnxruntime.InferenceSession, phonemiser: Phonemiser, speaker: int | None
    ) -> None:
        self._session: onnxruntime.InferenceSession | None = session
        self._phonemiser, self._config = phonemiser, phonemiser.config
        self._speaker = SynthesisConfig(speaker_id=speaker)
        self._options = onnxruntime.RunOptions()
        self._options.log_severity_level = 4  # an abort is not an error
        # Of the last sentence: each phoneme's letters, with the sample at which it begins.
        self._said: list[tuple[str, int]] = []

    def say(self, sentence: str) -> Samples:
        voice = PiperVoice(self, self._config)
        parts, self._said = [silence(0)], []
        for phonemes in self._phonemiser(sentence):
            for part in _short_parts(phonemes):
                ids = voice.phonemes_to_ids(part)
                audio, lengths = voice.phoneme_ids_to_audio(
                    ids, self._speaker, include_alignments=True
                )
                if lengths is not None and self._config.phoneme_type == PhonemeType.ESPEAK:
                    self._note(part, sum(map(len, parts)) + lengths.cumsum())
                parts.append(audio)
        samples = np.concatenate(parts)
        resampled: Samples = soxr.resample(samples, self._config.sample_rate, SAMPLE_RATE)
        return resampled

    def starts_of(self, words: list[str]) -> tuple[int, ...]:
        """The sample at which each word of the last sentence begins. Empty if it cannot tell."""
        if not self._said:
            return ()
        # As clauses, so that none runs into the next.
        apart = ", ".join(_MARKS.sub(" ", word).strip() for word in words)
        phonemes = self._phonemiser(apart)
        alone = [word.strip() for word in "".join(chain.from_iterable(phonemes)).split(",")]
        if len(alone) != len(words):
            return ()
        letters, samples = zip(*self._said, strict=True)
        places = first_phonemes(alone, "".join(letters))
        return tuple(samples[min(place, len(samples) - 1)] for place in places)

    def _note(self, phonemes: list[str], ends: NDArray[np.int64]) -> None:
        """The model's input is a start mark, then the phonemes, each with a blank behind it."""
        ids, scale = self._config.phoneme_id_map, SAMPLE_RATE / self._config.sample_rate
        at = len(ids[BOS]) + len(ids[PAD])
        for phoneme in filter(ids.__contains__, phonemes):
            self._said += [(letter, round(scale * ends[at - 1])) for letter in phoneme]
            at += len(ids[phoneme]) + len(ids[PAD])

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
