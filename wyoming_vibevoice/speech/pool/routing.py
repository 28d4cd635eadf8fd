"""Who would speak a live request that names no voice, now, and who is passed over for that."""

from collections.abc import Sequence
from typing import NamedTuple

from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.pool.state import EngineState
from wyoming_vibevoice.speech.voices import VoiceResolver


class Routing(NamedTuple):
    first_choice: EngineState  # the first that has the default voice, or may have
    state: EngineState | None
    voice: Voice | None
    why: str  # those before it are passed over, if any are


def route(states: Sequence[EngineState], resolver: VoiceResolver) -> Routing:
    by_name = {state.engine.name: state for state in states}
    usual = resolver.choose(resolver.last_listed)
    choices = [(by_name[voice.engine], voice) for voice in usual.voices if voice.engine in by_name]
    unlisted = (s for s in states if s.remote and not s.engine.voices())
    first = min([*unlisted, *(s for s, _ in choices[:1])], key=states.index, default=states[0])
    if not usual.name:
        first = states[0]
    able = [(s, voice) for s, voice in choices if s.working and not resolver.failure_of(voice)]
    state, voice = min(able, key=lambda choice: choice[0].rank(live=True), default=(None, None))
    passed_over = [] if first.up else [str(first)]
    for other, wanted in choices:
        if wanted is voice:
            break
        cause = other.up and resolver.failure_of(wanted)
        passed_over.append(f"{wanted.name} cannot speak: {cause}" if cause else str(other))
    return Routing(first, state, voice, "; ".join(dict.fromkeys(passed_over)))
