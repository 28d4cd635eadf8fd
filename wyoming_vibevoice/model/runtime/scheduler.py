"""Who takes part in the next step, and whose frames are decoded. There are no tensors here.

A *lead* is the audio that a listener has in hand, in seconds.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

from wyoming_vibevoice.model.runtime.stream import FRAME_S, Stream

SHORT_LEAD_S = 2 * FRAME_S  # while anyone has less than this,
AMPLE_LEAD_S = 5 * FRAME_S  # those with this much sit out
MAX_DEFERRAL_S = 0.5  # of a first frame, for the sake of running streams
DECODED_TOGETHER = 6  # frames; beyond that, reading the weights once for all gains little
COSTLY_WAIT = 4  # a costly step waits at most this many times its length for others to have lead
_CAUTION = 1.25  # a first frame reads text, which most frames do not
_LEARNING_RATE = 0.25
_LEAD = attrgetter("lead_s")


class Scheduler:
    """A step is as long as its most diffusion steps. So *costly* streams get steps of their own."""

    def __init__(self, usual_steps: int, fixed_shapes: bool) -> None:
        self._usual_steps = usual_steps
        self._shared_ratio = 1 if fixed_shapes else 2  # any more steps would run without a graph
        self._timings: dict[int, tuple[float, float]] = {}  # streams and seconds, by power of two
        self._deferred_since: dict[Stream, float] = {}
        self._costly_s = MAX_DEFERRAL_S / COSTLY_WAIT  # the length of the last costly step
        self._costly_since = math.inf  # when one began to wait
        self._chose_costly = False

    def choose(self, ready: list[Stream], now: float) -> list[Stream]:
        """Some of those that could make a frame; at least one, if there is any."""
        ready = _not_outranked(ready)
        fewest = min((stream.sampling.steps for stream in ready), default=0)
        most = max(self._usual_steps, fewest) * self._shared_ratio
        usual = [stream for stream in ready if stream.sampling.steps <= most]
        costly = [s for s in ready if s.sampling.steps > most and s.lead_s < AMPLE_LEAD_S]
        self._chose_costly = self._costly_turn(costly, usual, now)
        if not self._chose_costly:
            return self._by_lead(usual, now)
        most = min(costly, key=_LEAD).sampling.steps
        return [stream for stream in costly if stream.sampling.steps <= most]

    def record(self, streams: int, seconds: float, *, decoded: bool) -> None:
        """How long the chosen step took. `decoded` says that it gave each stream one frame."""
        if self._chose_costly:
            self._costly_s = seconds
        elif decoded:
            size, known_s = self._timings.get(streams.bit_length(), (streams, seconds))
            self._timings[streams.bit_length()] = (
                size + _LEARNING_RATE * (streams - size),
                known_s + _LEARNING_RATE * (seconds - known_s),
            )

    def _costly_turn(self, costly: list[Stream], usual: list[Stream], now: float) -> bool:
        self._costly_since = min(self._costly_since, now)
        if costly:
            spare = min(map(_LEAD, usual)) >= AMPLE_LEAD_S + self._costly_s
            if not spare and now - self._costly_since < COSTLY_WAIT * self._costly_s:
                return False
        self._costly_since = math.inf
        return bool(costly)

    def _by_lead(self, ready: list[Stream], now: float) -> list[Stream]:
        if _nobody_is_short(ready):
            return ready
        starting = [stream for stream in ready if stream.is_starting]
        running = [stream for stream in ready if not stream.is_starting] if starting else ready
        chosen = [stream for stream in running if stream.lead_s < AMPLE_LEAD_S]
        # A listener who has heard nothing yet can wait a moment; one in mid-word cannot.
        since = {stream: self._deferred_since.get(stream, now) for stream in starting}
        deadline_s = min((s.lead_s for s in running if s.speaking), default=math.inf)
        room = self._room(len(chosen), len(starting), deadline_s)
        self._deferred_since = {
            stream: since[stream]
            for stream in starting[room:]
            if now - since[stream] < MAX_DEFERRAL_S
        }
        return chosen + [stream for stream in starting if stream not in self._deferred_since]

    def _room(self, chosen: int, starting: int, deadline_s: float) -> int:
        """How many of the starting streams may join the chosen."""
        if not starting or self._estimate_s(chosen) > deadline_s:  # it is missed anyway
            return starting
        sizes = range(chosen + 1, chosen + starting + 1)
        return max(bisect_right(sizes, deadline_s / _CAUTION, key=self._estimate_s), not chosen)

    def _estimate_s(self, streams: int) -> float:
        """From the nearest smaller step, as if half its time were shared."""
        for size_class in range(streams.bit_length(), 0, -1):
            if timing := self._timings.get(size_class):
                return timing[1] * (1 + streams / timing[0]) / 2
        return 0.0


def decoder_groups(
    holding: Iterable[Stream], ready: Collection[Stream], spent_s: float
) -> list[list[Stream]]:
    """Streams that hold equally many frames, the most pressed first. Others keep theirs for now.

    The leads are `spent_s` old.
    """
    by_count: dict[int, list[Stream]] = defaultdict(list)
    for stream in sorted(holding, key=_LEAD):
        by_count[stream.held].append(stream)
    groups, going_on = list(by_count.values()), set(ready)
    due = [
        group
        for group in groups
        if len(group) * group[0].held >= DECODED_TOGETHER
        or any(stream.needs_audio(spent_s) or stream not in going_on for stream in group)
    ]
    # When there is time, all go together, so that they are one group from then on.
    return groups if due and _nobody_is_short(ready, spent_s) else due


def _not_outranked(streams: list[Stream]) -> list[Stream]:
    """A lower priority gets a frame only while every higher one has plenty in hand."""
    highest = min((s.priority for s in streams if s.lead_s < AMPLE_LEAD_S), default=math.inf)
    return [stream for stream in streams if stream.priority <= highest]


def _nobody_is_short(streams: Iterable[Stream], spent_s: float = 0.0) -> bool:
    return min(map(_LEAD, streams), default=math.inf) - spent_s >= SHORT_LEAD_S
