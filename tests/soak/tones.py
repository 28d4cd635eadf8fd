"""Speech that a program can check: each word of a small vocabulary is a tone of its own."""

import re
from itertools import groupby

import numpy as np

RATE = 24_000
WORD_SAMPLES = 3200  # one frame of the model
VOCABULARY = (
    "apple bread chair cloud dance eagle field glass honey house island jacket kettle lemon "
    "light music night ocean paper piano queen river stone table tiger uncle valley water "
    "window winter yellow zebra"
)
WORDS = VOCABULARY.split()
FILLER, NOISE = "(filler)", "(noise)"
_SOUNDS = [FILLER, *WORDS]
_LOWEST_HZ, _STEP_HZ = 450, 90  # whole periods in a word, and all of it passes at 8 kHz
_WORD = re.compile("|".join(WORDS))
_WINDOW_S, _HOP_S = 0.04, 0.02
_LEAST_WINDOWS = 3


def words_in(text):
    return _WORD.findall(text.lower())


def tone_of(word):
    hertz = _LOWEST_HZ + _STEP_HZ * _SOUNDS.index(word)
    return (0.1 * np.sin(2 * np.pi * hertz * np.arange(WORD_SAMPLES) / RATE)).astype(np.float32)


def speech_for(text):
    """Other words, as in an apology, get filler of a plausible length."""
    others = sum(map(str.isalnum, _WORD.sub("", text.lower())))
    return np.concatenate([*map(tone_of, words_in(text) + [FILLER] * -(-others // 3) or [FILLER])])


def transcribe(samples, rate):
    """The words, and `NOISE` wherever something else lasts about as long as one."""
    size = round(_WINDOW_S * rate)
    if len(samples) < size:
        return []
    windows = np.lib.stride_tricks.sliding_window_view(samples, size)[:: round(_HOP_S * rate)]
    power = np.abs(np.fft.rfft(windows * np.hanning(size))) ** 2
    peaks = power.argmax(axis=1)
    near = np.abs(np.arange(power.shape[1]) - peaks[:, None]) <= 2
    pure = (power * near).sum(axis=1) > 0.7 * power.sum(axis=1)
    places = np.rint((peaks * rate / size - _LOWEST_HZ) / _STEP_HZ).astype(int)
    known = pure & (places >= 0) & (places < len(_SOUNDS))
    audible = windows.std(axis=1) > 0.003
    sounds = [
        (_SOUNDS[place] if is_known else NOISE) if is_audible else FILLER
        for place, is_known, is_audible in zip(places, known, audible, strict=True)
    ]
    lasting = [
        sound
        for sound, run in groupby(sounds)
        if len(list(run)) >= _LEAST_WINDOWS + 2 * (sound == NOISE) and sound != FILLER
    ]
    return [sound for sound, _ in groupby(lasting)]


def flaw_in(heard, sentences, *, whole, lulls=()):
    """Why those words cannot be the reply, or its beginning.

    An engine that takes over starts a sentence again, so that is the one way back. `lulls` counts
    the words before each long pause in the writing, which ends a sentence too.
    """
    said = [word for sentence in sentences for word in sentence]
    starts = np.cumsum([0, *map(len, sentences[:-1])]).tolist() + list(lulls)
    places = {0}  # where in the text the next word may be
    for count, word in enumerate(heard):
        places |= {start for start in starts if start <= max(places)}
        places = {place + 1 for place in places if place < len(said) and said[place] == word}
        if not places:
            return f"word {count} is {word}, which does not belong there"
    if whole and len(said) not in places:
        return f"it stops after {max(places)} of {len(said)} words"
    return None
