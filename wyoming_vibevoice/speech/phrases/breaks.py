"""A phrase with SSML breaks has one recording, which is cut where the silences belong.

Its *wording* is its spoken form with a line feed, in place of the space, at each break.
A sound, or a change of style, is a break too.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby, pairwise

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Sound
from wyoming_vibevoice.text import Pause, Piece, Style, prosody
from wyoming_vibevoice.text.preparer import Preparer

BREAK = "\n"
_STEP = SAMPLE_RATE // 100
_PAUSE_STEPS = 9  # the shortest between sentences
_BURST_STEPS = 10  # of a final "t", whose closure can be as long as the pause after it
_PAUSE_POWER = 0.01  # of the whole recording's
_REACH = 0.12  # of the recording, to either side of where the text suggests


def prepared(text: str, preparer: Preparer) -> list[Piece | Pause]:
    return preparer.push(text) + preparer.flush()


def wording_of(pieces: Iterable[Piece | Pause]) -> str:
    runs = (run for style, run in groupby(pieces, _style_of) if style)
    text = BREAK.join("".join(p.text for p in run if isinstance(p, Piece)) for run in runs)
    return BREAK.join(filter(None, map(str.strip, text.split(BREAK))))


def without_breaks(wording: str) -> str:
    return wording.replace(BREAK, " ")


def join(stretches: Sequence[Recording], wording: str) -> Recording:
    joins: list[tuple[int, int]] = []
    start = 0
    for stretch, place in zip(stretches, [-1, *_places(wording)], strict=True):
        if start:
            joins.append((start, place))
        joins += [(start + sample, place + 1 + chars) for sample, chars in stretch.joins]
        start += len(stretch.samples)
    return Recording(np.concatenate([stretch.samples for stretch in stretches]), tuple(joins))


def split(recording: Recording, wording: str, recorded_as: str | None) -> list[Recording] | None:
    """One part for each stretch. None if the recording runs on where a break belongs."""
    if recorded_as and without_breaks(recorded_as) != without_breaks(wording):
        # A pronunciation has moved the breaks since.
        wording = recorded_as if recorded_as.count(BREAK) == wording.count(BREAK) else wording
    samples, joined_at = recording.samples, {chars: sample for sample, chars in recording.joins}
    cuts = [(0, 0)]
    for place in _places(wording):
        cut = joined_at.get(place) or _pause_near(samples, place / len(wording))
        if not cut or not cuts[-1][0] < cut < len(samples):
            return None
        cuts.append((cut, place))
    return [
        Recording(
            samples[start:end],
            tuple((at - start, chars - place) for at, chars in recording.joins if start < at < end),
        )
        for (start, place), (end, _) in pairwise([*cuts, (len(samples), 0)])
    ]


def as_heard(
    recording: Recording, pieces: list[Piece | Pause], recorded_as: str | None, sound: Sound
) -> Samples:
    """What a reply of those pieces makes of it."""
    chain, heard = Chain(sound), list[Samples]()
    parts = iter(split(recording, wording_of(pieces), recorded_as) or [recording])
    for before, piece in pairwise([Pause(0), *pieces]):
        if isinstance(piece, Pause):
            heard += chain.sound(piece.sound, piece.volume) if piece.sound is not None else ()
            heard.append(chain.pause(piece.seconds))
        elif _style_of(before) != piece.style and (part := next(parts, None)):
            if isinstance(before, Piece):
                chain.go_on_after(before.text)
            with suppress(SettingsError):  # as in a reply, if there is no PyAV
                chain.set_speed(prosody.speed(sound.speed, piece.style.rate))
            chain.set_volume(piece.style.volume)
            for samples in np.split(part.samples, [at for at, _ in part.joins]):
                heard += [chain.push(samples), chain.end_part()]
    return np.concatenate([*heard, chain.flush()])


def _style_of(piece: Piece | Pause) -> Style | None:
    return piece.style if isinstance(piece, Piece) else None


def _places(wording: str) -> list[int]:
    return [place for place, character in enumerate(wording) if character == BREAK]


def _pause_near(samples: Samples, share: float) -> int | None:
    """The middle of the longest pause between words there."""
    steps = len(samples) // _STEP
    if not steps:
        return None
    power = np.square(samples[: steps * _STEP]).reshape(steps, _STEP).mean(axis=1)
    loud = np.flatnonzero(power > _PAUSE_POWER * power.mean())
    if len(loud) < 2:
        return None
    pauses = [(int(a), int(b)) for a, b in pairwise(loud) if b - a > _PAUSE_STEPS]
    expected, reach = loud[0] + share * (loud[-1] - loud[0]), _REACH * (loud[-1] - loud[0])
    if not (near := [pause for pause in pauses if abs(sum(pause) / 2 - expected) <= reach]):
        return None
    start, end = max(near, key=lambda pause: pause[1] - pause[0])
    start, end = next(((a, b) for a, b in pauses if 0 <= a - end <= _BURST_STEPS), (start, end))
    return (start + end + 1) // 2 * _STEP
