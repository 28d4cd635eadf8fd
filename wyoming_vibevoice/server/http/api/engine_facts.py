"""What the status tells of the engines, and in plain words whether they keep up."""

import statistics

from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.server.http.routes import Values
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.rtf import STRAINED, TOO_SLOW
from wyoming_vibevoice.speech.pool.state import FEWEST_STEPS, EngineState


def engine_facts(state: EngineState) -> Values:
    engine = state.engine
    # Only a loaded engine knows its slots.
    loaded = engine if isinstance(engine, VibeVoiceEngine) and engine.slots else None
    return {
        "name": engine.name,
        "title": engine.title,
        "remote": state.remote is not None,
        "state": state.phase,
        "detail": state.detail,
        "progress": state.progress if state.phase == "downloading" else None,
        "device": loaded and loaded.model.device,
        "precision": loaded and loaded.model.precision,
        "precision_reason": loaded and loaded.precision_reason,
        "rtf": state.factor or None,
        "too_slow": state.too_slow,
        "running": len(state.admission.running),
        "waiting": state.admission.waiting,
    }


def speaking_facts(pool: EnginePool) -> Values:
    speaking, passed_over = pool.speaking, []
    for state in pool.states:
        if state.engine is speaking:
            break
        passed_over.append(str(state))
    why = "; ".join(passed_over) or "It is the first choice"
    return {"engine": speaking and speaking.name, "why": f"{why.rstrip('.')}."}


def verdict(pool: EnginePool, replies: list[Values]) -> Values:
    """On the engine of first choice, since the others only stand in."""
    state = pool.states[0]
    title, factor = state.engine.title, state.factor_alone
    # An engine that gives whole sentences, as Piper does, is timed only by its replies.
    factors = [r["rtf"] for r in replies if r["rtf"] and r["engine"] == state.engine.name]
    factor = factor or (statistics.median(factors) if factors else 0.0)
    pace = f"it takes {factor:.2f} s for each second of speech"
    load = factor * state.settings.sound.speed
    if state.down:
        advice = "The server's log has more, and `wyoming-vibevoice doctor` checks its files."
        if state.phase == "retrying":
            what = "that server" if state.remote else "this machine's network and disk"
            advice = f"Check {what}. It is tried again by itself."
        if not state.remote and "too little" in state.detail:  # memory or disk
            advice = "Free some, add a remote engine, or set engine to piper, which needs far less."
        return _verdict("unavailable", f"{str(state).rstrip('.')}.", [advice])
    if not factor:
        return _verdict("unknown", f"The speed of {title} has not been measured yet.", [])
    if state.too_slow or load > TOO_SLOW:
        summary = f"{title} is too slow for live replies: {pace}."
        return _verdict("too-slow", summary, _advice(state))
    if load > STRAINED:
        summary = f"{title} barely keeps up, so replies may start late: {pace}."
        return _verdict("strained", summary, _advice(state))
    return _verdict("good", f"{title} keeps up: {pace}.", [])


def _verdict(level: str, summary: str, advice: list[str]) -> Values:
    return {"level": level, "summary": summary, "advice": advice}


def _advice(state: EngineState) -> list[str]:
    settings, seeded = state.settings, state.engine.seeded
    precision = settings.precision if state.precision else None
    remedies = {
        "Set speed back to 1.": settings.sound.speed > 1,
        f"Lower steps to {FEWEST_STEPS}.": seeded and settings.steps > FEWEST_STEPS,
        "Set precision to auto.": precision in ("float32", "bfloat16", "float16"),
        "Set precision to int4, or to auto, which takes int4 if int8 is too slow.": (
            precision == "int8"
        ),
        "Turn pacing on, so that replies have no gaps.": not settings.pacing,
        "Turn the cache on, so that repeated replies start at once.": not settings.cache,
        "Use a faster remote.": state.remote,
        "Use a GPU, or a remote engine that has one.": not state.remote,
        "Or set engine to piper, which is far lighter.": state.engine.name != "piper",
    }
    return [remedy for remedy, applies in remedies.items() if applies]
