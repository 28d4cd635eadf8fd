"""What the status tells of the engines, and in plain words whether they keep up."""

from wyoming_vibevoice.engines import Runtime, ShortageError
from wyoming_vibevoice.engines.registry import LIGHTEST
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.self_check import SelfCheckError
from wyoming_vibevoice.model.network.solvers import FEWEST_STEPS
from wyoming_vibevoice.server.http.routes import Values
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.routing import Routing
from wyoming_vibevoice.speech.pool.rtf import STRAINED, TOO_SLOW
from wyoming_vibevoice.speech.pool.state import EngineState

_ADD_REMOTE = "If you have a faster machine, add it in Settings under Remote engines."


def pool_facts(pool: EnginePool) -> Values:
    routing, settings = pool.routing, pool.states[0].settings
    engines = [_engine(state) for state in pool.states]
    for remote in settings.remotes:
        if remote.name not in settings.engine_order:
            unused = {"state": "unused", "detail": "the engine setting leaves it out"}
            engines.append(_engine(EngineState(remote_engine(remote), settings, remote)) | unused)
    reason = "is the first choice" if routing.state is pool.states[0] else "has the default voice"
    return {
        "ready": routing.state is not None,
        "speaking": {
            "engine": routing.state and routing.state.engine.name,
            "voice": routing.voice and routing.voice.name,
            "first_choice": routing.first_choice.engine.name,
            "why": _sentence(routing.why or f"It {reason}"),
        },
        "verdict": _verdict(routing),
        "engines": engines,
    }


def _engine(state: EngineState) -> Values:
    engine = state.engine
    return {
        "name": engine.name,
        "title": engine.title,
        "remote": state.remote is not None,
        "state": state.phase,
        "detail": state.trouble or state.detail,
        "progress": state.progress if state.phase == "downloading" else None,
        **(engine.runtime._asdict() if engine.runtime else dict.fromkeys(Runtime._fields)),
        "rtf": state.factor or None,
        "too_slow": state.too_slow,
        "running": state.admission.active,
        "waiting": state.admission.waiting,
    }


def _verdict(routing: Routing) -> Values:
    """On the engine of first choice, since the others are only fallbacks."""

    def verdict(level: str, summary: str, advice: list[str]) -> Values:
        return {"level": level, "summary": _sentence(summary), "advice": advice}

    state = routing.first_choice
    title, factor = state.engine.title, state.factor_alone
    pace = f"it takes {factor:.2f} s for each second of speech"
    load = factor * state.settings.sound.speed
    if state.down or (state.up and not state.working):
        return verdict("unavailable", str(state), [_remedy(state)])
    if state.up and not routing.state:
        advice = "Repair that voice, or choose another default voice in Settings."
        return verdict("unavailable", f"Nothing speaks the default voice. {routing.why}", [advice])
    if state.trouble:
        return verdict("unknown", str(state), [])
    if not factor:
        return verdict("unknown", f"The speed of {title} has not been measured yet", [])
    if state.too_slow or load > TOO_SLOW:
        return verdict("too-slow", f"{title} is too slow for live replies: {pace}", _advice(state))
    if load > STRAINED:
        summary = f"{title} barely keeps up, so replies may start late: {pace}"
        return verdict("strained", summary, _advice(state))
    return verdict("good", f"{title} keeps up: {pace}", [])


def _sentence(words: str) -> str:
    return f"{words.rstrip('.')}."


def _remedy(state: EngineState) -> str:
    if state.left_out_as_slow:
        return f"{_ADD_REMOTE} To hide this notice instead, set Engines to `{LIGHTEST}`."
    if state.down and isinstance(state.failure, ShortageError):
        return f"Free some, or set Engines to `{LIGHTEST}`, which needs far less. {_ADD_REMOTE}"
    if state.down and isinstance(state.failure, SelfCheckError):
        return "Listen to the self-check's samples on the page. If they sound right, use it anyway."
    if state.remote or state.phase == "retrying":
        what = "that server" if state.remote else "this machine's network and disk"
        return f"Check {what}. It is tried again by itself."
    return "The log says more. Outside the add-on, `wyoming-vibevoice doctor` checks the files."


def _advice(state: EngineState) -> list[str]:
    settings, abilities = state.settings, state.engine.abilities
    precision = settings.precision if state.engine.precision else None
    remedies = {
        "In Settings, set Speed back to 1.": settings.sound.speed > 1,
        f"In Settings, lower Steps to {FEWEST_STEPS}.": abilities.seeded
        and settings.steps > FEWEST_STEPS,
        "In Settings, set Precision to `auto`.": precision in ("float32", "bfloat16", "float16"),
        "In Settings, set Precision to `auto`, which can change to the faster `int4`.": (
            precision == "int8"
        ),
        "In Settings, turn Pacing on, so that replies have no gaps.": not settings.pacing,
        "In Settings, turn Cache on, so that repeated replies start at once.": not settings.cache,
        "Use a faster remote server.": state.remote,
        _ADD_REMOTE: not state.remote,
        f"In Settings, set Engines to `{LIGHTEST}`, which is far faster.": not abilities.light,
    }
    return [remedy for remedy, applies in remedies.items() if applies]
