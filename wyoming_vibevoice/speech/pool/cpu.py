"""Keeps a light engine off the processor while another engine's listeners would run dry."""

import asyncio
import math
import time
from collections.abc import Sequence

from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.state import EngineState

AMPLE_LEAD_S = 1.0  # more than a sentence or a voice's load takes from the other engine
SHORT_LEAD_S = 0.5  # of its own listener
_LOOK_EVERY_S = 0.05  # leads change with time alone


class CpuShare:
    """Lowering the thread's priority would not do: it could be put off while it holds the GIL."""

    def __init__(self, limits: PoolLimits) -> None:
        self._limits = limits
        self._began_at = self._waited_at = -math.inf

    async def make_way(
        self,
        others: Sequence[EngineState],
        priority: Priority,
        heard_by: Listener | None,
        loads: bool,
    ) -> None:
        """Once its own reply is `heard_by` someone, that has begun too, and must not run dry."""
        limits = self._limits
        patience_s = limits.make_way_to_load_s if loads else limits.make_way_s
        while _least_lead_s(others, priority, now := time.monotonic()) < AMPLE_LEAD_S:
            if now - self._waited_at > limits.make_way_s:  # waits in a row share one limit
                self._began_at = now
            self._waited_at = now
            runs_dry = heard_by and heard_by.lead_s(now) < SHORT_LEAD_S
            if runs_dry or now - self._began_at >= patience_s:
                return
            await asyncio.sleep(_LOOK_EVERY_S)
        self._waited_at = -math.inf


def _least_lead_s(states: Sequence[EngineState], priority: Priority, now: float) -> float:
    leads = (
        turn.listener.lead_s(now)
        for state in states
        if (runtime := state.engine.runtime) and runtime.device == "cpu"
        if state.paced and not state.too_slow  # else its listeners run dry in any case
        for turn in state.admission.turns
        if turn.listener and not turn.parked and turn.priority <= min(priority, Priority.REPLY)
    )
    return min(leads, default=math.inf)
