"""Makes a stand-in speak: Piper's speech takes the place of the decoder's output.

The network still does all of its work, so the cost is the stand-in's own. The speech has the
habits that users of the real weights report; where they give no figure, the comment says so.

    standin = SpeakingStandIn(model_folder, piper_onnx, seed=1)
    standin.expect("Turned on the light", Habits(fault="mute"))  # its later takes are good
    with standin.installed():
        ...  # anything that runs the model in this process; then see standin.takes

Text that is not expected keeps the stand-in's noise and its own end of speech.
"""

import hashlib
import json
import math
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from unittest.mock import patch
from weakref import WeakKeyDictionary

import numpy as np
import soxr
from tokenizers import Tokenizer

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import sentences

FLOOR_RMS = 0.0007
LEVEL_DBFS = -25.0
SENTENCE_PAUSE_S = 0.35
CLICK = -0.018  # the first sample; that it dies away in a few milliseconds is a guess
_BLOCK = SAMPLE_RATE // 100
_BABBLE = "Marrow tally over windle, far a lemon under sorry, mellow dinner wander bay."

# "cut" ends in the first syllable. "music" sounds from the first sample, and "late music" only
# once the leading silence is over.
Fault = Literal["mute", "cut", "babble", "music", "late music"]


@dataclass(frozen=True)
class Habits:
    lead_s: float = 0.4
    level_dbfs: float = LEVEL_DBFS
    floor_rms: float = FLOOR_RMS
    click: bool = False
    end_frames: int = 0  # by which the end of speech is late; -1 is a frame early
    stray_after_s: float | None = None  # a syllable that is not in the text, after so long a gap
    fault: Fault | None = None

    @classmethod
    def drawn(cls, random: np.random.Generator) -> Self:
        """Those of a good take. The odds, the gaps and the spread of the levels are guesses."""
        end_frames = int(random.choice([-1, -1, 0, 1]))
        strays = end_frames <= 0 and random.random() < 0.4
        return cls(
            lead_s=random.uniform(0.2, 0.7),
            level_dbfs=LEVEL_DBFS + random.uniform(-3, 3),
            floor_rms=FLOOR_RMS * 2 ** random.uniform(-1, 1),
            click=random.random() < 0.5,
            end_frames=end_frames,
            stray_after_s=random.uniform(0.05, 0.3) if strays else None,
        )


@dataclass
class Take:
    """One generation. Places are counted in samples."""

    habits: Habits
    sentences: list[str] = field(default_factory=list)
    sound: Samples = field(default_factory=lambda: silence(0))  # the words alone, at their place
    extra: Samples = field(default_factory=lambda: silence(0))  # what follows them
    end: int | None = None  # the frames up to the end of speech, once the text is known to be over
    decoded: list[Samples] = field(default_factory=list)

    @property
    def words(self) -> slice:
        return slice(round(self.habits.lead_s * SAMPLE_RATE), len(self.sound))


class SpeakingStandIn:
    def __init__(
        self,
        model: Path,
        piper: Path,
        seed: int = 0,
        cache: Path | None = None,
        costs_s: Sequence[float] = (0, 0, 0),
    ) -> None:
        """`cache` keeps Piper's audio between runs.

        `costs_s` models a larger network: the least time to make a frame, to decode one, and to
        decode each further one in the same pass.
        """
        self.takes: list[Take] = []
        self._tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()
        self._piper_path, self._cache, self._costs_s = piper, cache, costs_s
        self._library = Library(model)  # which has no pronunciations
        self._random = np.random.default_rng(seed)
        self._known: dict[str, tuple[str, Samples]] = {}  # by letters, the newest last
        self._habits: deque[Habits] = deque()
        self._speakers: WeakKeyDictionary[Generation, _Speaker | None] = WeakKeyDictionary()
        self._unfetched: list[Generation] = []

    def expect(self, text: str, *habits: Habits, pace: float = 1.0, language: str = "en") -> None:
        """The next takes have those habits, and later ones draw theirs. A higher pace is slower.

        The model reads five tokens at a time, so of sentences that begin alike it may speak the
        one that was expected last.
        """
        for _, spoken in sentences(text, self._library.preparer(language)):
            self._known.pop(_letters(spoken), None)
            self._known[_letters(spoken)] = spoken, self.speech(spoken, pace)
        self._habits = deque(habits)
        if any(each.fault == "babble" for each in habits):
            self._babble  # noqa: B018 - not on the model's thread

    def speech(self, sentence: str, pace: float = 1.0) -> Samples:
        """From its first to its last sound above the noise floor, at `LEVEL_DBFS`."""
        name = hashlib.sha256(f"{self._piper_path.name} {pace} {sentence}".encode()).hexdigest()
        kept = self._cache / f"{name[:24]}.npy" if self._cache else None
        if kept and kept.exists():
            return np.load(kept)
        from piper import SynthesisConfig

        same_each_time = SynthesisConfig(length_scale=pace, noise_scale=0, noise_w_scale=0)
        chunks = list(self._piper.synthesize(sentence, same_each_time))
        samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
        samples = soxr.resample(samples, chunks[0].sample_rate, SAMPLE_RATE)
        blocks = samples[: len(samples) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
        blocks = blocks * _gain(LEVEL_DBFS) / blocks.std()
        sounding = np.flatnonzero(blocks.std(axis=1) > 2 * FLOOR_RMS)
        speech = blocks[sounding[0] : sounding[-1] + 1].reshape(-1).astype(np.float32)
        if kept:
            np.save(kept, speech)
        return speech

    @contextmanager
    def installed(self) -> Iterator[Self]:
        make, fetch_noise = Batch.make, Batch.fetch
        make_s, decode_s, further_s = self._costs_s

        def make_and_read(batch: Batch, generations: Sequence[Generation]) -> None:
            until = time.monotonic() + make_s
            windows = {g: list(g.order.window) for g in generations if g.order}
            make(batch, generations)
            for generation, window in windows.items():
                self._read(generation, window)
            time.sleep(max(0, until - time.monotonic()))

        def fetch_speech(batch: Batch, generations: Sequence[Generation]) -> Any:
            firsts = [generation.decoded for generation in generations]
            held = sum(generation.held for generation in generations)
            until = time.monotonic() + (decode_s + further_s * (held - 1) if held else 0)
            audio = fetch_noise(batch, generations)
            for generation, first, frames in zip(generations, firsts, audio, strict=True):
                if speaker := self._speakers.get(generation):
                    for index, frame in enumerate(frames, first):
                        frame[:] = speaker.frame(index)
            for generation in self._unfetched:
                if speaker := self._speakers[generation]:
                    generation.ended = speaker.has_ended(generation.frames - 1)
            self._unfetched = []
            time.sleep(max(0, until - time.monotonic()))
            return audio

        with patch.object(Batch, "make", make_and_read), patch.object(Batch, "fetch", fetch_speech):
            yield self

    def _read(self, generation: Generation, window: list[int]) -> None:
        known_ids = [token for token in window if token < self._tokenizer.get_vocab_size()]
        if generation not in self._speakers:
            self._speakers[generation] = self._speaker_for(self._tokenizer.decode(known_ids))
        if speaker := self._speakers[generation]:
            speaker.tokens += known_ids
            speaker.text = self._tokenizer.decode(speaker.tokens)
        self._unfetched.append(generation)

    def _speaker_for(self, opening: str) -> "_Speaker | None":
        if not self.sentence_at(opening, 0):
            return None
        take = Take(self._habits.popleft() if self._habits else Habits.drawn(self._random))
        self.takes.append(take)
        babble = self._babble if take.habits.fault == "babble" else None
        return _Speaker(self, take, babble, self._random.spawn(1)[0])

    def sentence_at(self, text: str, place: int) -> tuple[str, Samples] | None:
        """The expected sentence that the text goes on with after `place` letters."""
        rest, whole = _letters(text)[place:], text.endswith("\n")
        for letters in reversed(self._known):
            if rest and (rest.startswith(letters) or (letters.startswith(rest) and not whole)):
                return self._known[letters]
        return None

    @cached_property
    def _babble(self) -> Samples:
        return self.speech(_BABBLE)

    @cached_property
    def _piper(self) -> Any:
        import onnxruntime
        from piper import PiperConfig, PiperVoice

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self._piper_path, options)
        settings = json.loads(Path(f"{self._piper_path}.json").read_bytes())
        return PiperVoice(session, PiperConfig.from_dict(settings))


class _Speaker:
    """Writes a take as its text is read, which is well ahead of where it is spoken."""

    def __init__(
        self,
        standin: SpeakingStandIn,
        take: Take,
        babble: Samples | None,
        random: np.random.Generator,
    ) -> None:
        self.tokens: list[int] = []
        self.text = ""
        self._standin, self._take, self._babble, self._random = standin, take, babble, random
        self._closed = False

    def has_ended(self, frames: int) -> bool:
        self._write(frames)
        return self._take.end is not None and frames >= self._take.end

    def frame(self, index: int) -> Samples:
        self._write(index + 1)
        take, habits, start = self._take, self._take.habits, index * FRAME_SAMPLES
        places = start + np.arange(FRAME_SAMPLES)
        frame = habits.floor_rms * self._random.standard_normal(FRAME_SAMPLES)
        spoken = np.concatenate([take.sound, take.extra])[start : start + FRAME_SAMPLES]
        frame[: len(spoken)] += spoken * (habits.fault != "mute")
        if habits.click:
            frame += CLICK * np.exp(-places / (0.003 * SAMPLE_RATE))
        if habits.fault in ("music", "late music"):
            frame += _music(places - (take.words.start if habits.fault == "late music" else 0))
        take.decoded.append(frame.astype(np.float32))
        return take.decoded[-1]

    def _write(self, frames: int) -> None:
        """As late as can be, since more text tells sentences apart."""
        take, habits, needed = self._take, self._take.habits, frames * FRAME_SAMPLES
        whole = self.text.endswith("\n")
        while not self._closed:
            gap = silence(SENTENCE_PAUSE_S if take.sentences else habits.lead_s)
            if len(take.sound) + len(gap) >= needed and not whole:
                return
            place = len(_letters("".join(take.sentences)))
            if not (found := self._standin.sentence_at(self.text, place)):
                if whole:
                    self._close()
                return
            late = np.zeros(max(0, len(take.decoded) * FRAME_SAMPLES - len(take.sound) - len(gap)))
            speech = found[1] * _gain(habits.level_dbfs - LEVEL_DBFS)
            if habits.fault == "cut":
                speech = speech[: round(0.08 * SAMPLE_RATE)] * (not take.sentences)
            take.sentences.append(found[0])
            take.sound = np.concatenate([take.sound, gap, late, speech], dtype=np.float32)

    def _close(self) -> None:
        take, habits, self._closed = self._take, self._take.habits, True
        if self._babble is not None:
            take.extra = np.tile(np.concatenate([silence(SENTENCE_PAUSE_S), self._babble]), 20)
            return
        take.end = math.ceil(len(take.sound) / FRAME_SAMPLES) + habits.end_frames
        if habits.stray_after_s is not None and take.sentences:
            # The loudest eighth of a second of its own speech, and never before the end of speech.
            length, loudest = SAMPLE_RATE // 8, int(np.abs(take.sound).argmax())
            syllable = take.sound[max(0, loudest - length // 2) :][:length]
            gap = max(
                round(habits.stray_after_s * SAMPLE_RATE),
                take.end * FRAME_SAMPLES - len(take.sound),
            )
            take.extra = np.concatenate([np.zeros(gap), syllable * np.hanning(len(syllable))])


async def piper_voice(data_dir: Path, name: str) -> Path:
    """One of the catalogue's, which is downloaded if it is not there."""
    voice = next(
        voice for voice in PiperFiles(Catalogue(data_dir, None)).voices() if voice.name == name
    )
    await fetch(voice.downloads)
    return voice.downloads[-1].path


def _music(places: Any) -> Any:
    """Chords that change twice a second, 7 dB under the speech. The reports do not describe it."""
    seconds = places / SAMPLE_RATE
    root_hz = 220 * 2 ** (np.array([0, 5, 7, 3])[(2 * seconds).astype(int) % 4] / 12)
    notes = [np.sin(2 * np.pi * ratio * root_hz * seconds) for ratio in (1, 1.25, 1.5, 2)]
    return 0.018 * sum(notes) * np.clip(seconds / 0.05, 0, 1)


def _gain(decibels: float) -> float:
    return math.pow(10, decibels / 20)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
