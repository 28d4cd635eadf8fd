"""Who takes part in the next step, and whose frames are decoded. There are no tensors here.

A *lead* is the audio that a listener has in hand, in seconds.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from wyoming_vibevoice.model.runtime.stream import FRAME_S, Stream

SHORT_LEAD_S = 2 * FRAME_S  # while anyone has less than this,
AMPLE_LEAD_S = 5 * FRAME_S  # those with this much sit out
MAX_DEFERRAL_S = 0.5  # of a first frame, for the sake of running streams
DECODED_TOGETHER = 6  # frames; beyond that, reading the weights once for all gains little
_CAUTION = 1.25  # a first frame reads text, which most frames do not
_LEARNING_RATE = 0.25


class Scheduler:
    def __init__(self) -> None:
        self._step_s: dict[int, float] = {}  # by the number of streams
        self._deferred_since: dict[Stream, float] = {}

    def choose(self, ready: Sequence[Stream], now: float) -> list[Stream]:
        """Some of those that could make a frame; at least one."""
        ready = _not_outranked(ready, now)
        if _nobody_is_short(ready, now):
            return list(ready)
        starting = [stream for stream in ready if stream.is_starting(now)]
        chosen = [s for s in ready if s.lead_s(now) < AMPLE_LEAD_S and not s.is_starting(now)]
        # A listener who has heard nothing yet can wait a moment; one in mid-word cannot.
        deadline_s = min((stream.lead_s(now) for stream in chosen), default=AMPLE_LEAD_S)
        lost_anyway = self._estimate_s(len(chosen)) > deadline_s
        since = {stream: self._deferred_since.get(stream, now) for stream in starting}
        for stream in starting:
            fits = not chosen or _CAUTION * self._estimate_s(len(chosen) + 1) <= deadline_s
            if fits or lost_anyway or now - since[stream] >= MAX_DEFERRAL_S:
                chosen.append(stream)
                del since[stream]
        self._deferred_since = since
        return chosen

    def record(self, streams: int, seconds: float) -> None:
        """How long a step took that made and decoded a frame for each."""
        known = self._step_s.get(streams, seconds)
        self._step_s[streams] = known + _LEARNING_RATE * (seconds - known)

    def _estimate_s(self, streams: int) -> float:
        """From the nearest smaller step, as if half its time were shared."""
        nearest = max((size for size in self._step_s if size <= streams), default=0)
        return self._step_s[nearest] * (1 + streams / nearest) / 2 if nearest else 0.0


def decoder_groups(
    streams: Sequence[Stream], ready: Sequence[Stream], now: float
) -> list[list[Stream]]:
    """Streams that hold equally many frames, the most pressed first. Others keep theirs for now."""
    by_count: dict[int, list[Stream]] = defaultdict(list)
    for stream in sorted(streams, key=lambda stream: stream.lead_s(now)):
        if stream.held:
            by_count[stream.held].append(stream)
    groups, going_on = list(by_count.values()), set(ready)
    due = [
        group
        for group in groups
        if len(group) * group[0].held >= DECODED_TOGETHER
        or any(stream.needs_audio(now) or stream not in going_on for stream in group)
    ]
    # When there is time, all go together, so that they are one group from then on.
    return groups if due and _nobody_is_short(ready, now) else due


def _not_outranked(streams: Sequence[Stream], now: float) -> Sequence[Stream]:
    """A lower priority gets a frame only while every higher one has plenty in hand."""
    pressed = [s.listener.priority for s in streams if s.lead_s(now) < AMPLE_LEAD_S]
    highest = min(pressed, default=math.inf)
    return [stream for stream in streams if stream.listener.priority <= highest]


def _nobody_is_short(streams: Sequence[Stream], now: float) -> bool:
    return all(stream.lead_s(now) >= SHORT_LEAD_S for stream in streams)
