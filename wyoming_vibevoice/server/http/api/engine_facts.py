"""What the status tells of the engines, and in plain words whether they keep up."""

import statistics

from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.server.http.routes import Values
from wyoming_vibevoice.speech.member import FEWEST_STEPS, Member
from wyoming_vibevoice.speech.roster import Roster
from wyoming_vibevoice.speech.speedometer import STRAINED, TOO_SLOW


def engine_facts(member: Member) -> Values:
    engine = member.engine
    # Only a loaded engine knows its slots.
    loaded = engine if isinstance(engine, VibeVoiceEngine) and engine.slots else None
    return {
        "name": engine.name,
        "title": engine.title,
        "remote": member.remote is not None,
        "state": member.state,
        "detail": member.detail,
        "progress": member.progress if member.state == "downloading" else None,
        "device": loaded and loaded.model.device,
        "precision": loaded and loaded.model.precision,
        "precision_reason": loaded and loaded.precision_reason,
        "rtf": member.factor or None,
        "too_slow": member.too_slow,
        "running": len(member.turns.running),
        "waiting": member.turns.waiting,
    }


def speaking_facts(roster: Roster) -> Values:
    speaking, passed_over = roster.speaking, []
    for member in roster.members:
        if member.engine is speaking:
            break
        passed_over.append(str(member))
    why = "; ".join(passed_over) or "It is the first choice"
    return {"engine": speaking and speaking.name, "why": f"{why.rstrip('.')}."}


def verdict(roster: Roster, replies: list[Values]) -> Values:
    """On the engine of first choice, since the others only stand in."""
    member = roster.members[0]
    title, factor = member.engine.title, member.factor_alone
    # An engine that gives whole sentences, as Piper does, is timed only by its replies.
    factors = [r["rtf"] for r in replies if r["rtf"] and r["engine"] == member.engine.name]
    factor = factor or (statistics.median(factors) if factors else 0.0)
    pace = f"it takes {factor:.2f} s for each second of speech"
    load = factor * member.settings.sound.speed
    if member.down:
        advice = "The server's log has more, and `wyoming-vibevoice doctor` checks its files."
        if member.state == "retrying":
            what = "that server" if member.remote else "this machine's network and disk"
            advice = f"Check {what}. It is tried again by itself."
        if not member.remote and "too little" in member.detail:  # memory or disk
            advice = "Free some, add a remote engine, or set engine to piper, which needs far less."
        return _verdict("unavailable", f"{str(member).rstrip('.')}.", [advice])
    if not factor:
        return _verdict("unknown", f"The speed of {title} has not been measured yet.", [])
    if member.too_slow or load > TOO_SLOW:
        summary = f"{title} is too slow for live replies: {pace}."
        return _verdict("too-slow", summary, _advice(member))
    if load > STRAINED:
        summary = f"{title} barely keeps up, so replies may start late: {pace}."
        return _verdict("strained", summary, _advice(member))
    return _verdict("good", f"{title} keeps up: {pace}.", [])


def _verdict(level: str, summary: str, advice: list[str]) -> Values:
    return {"level": level, "summary": summary, "advice": advice}


def _advice(member: Member) -> list[str]:
    settings, seeded = member.settings, member.engine.seeded
    precision = settings.precision if member.precision else None
    remedies = {
        "Set speed back to 1.": settings.sound.speed > 1,
        f"Lower steps to {FEWEST_STEPS}.": seeded and settings.steps > FEWEST_STEPS,
        "Set precision to auto.": precision in ("float32", "bfloat16", "float16"),
        "Set precision to int4, or to auto, which takes int4 if int8 is too slow.": (
            precision == "int8"
        ),
        "Turn pacing on, so that replies have no gaps.": not settings.pacing,
        "Turn the cache on, so that repeated replies start at once.": not settings.cache,
        "Use a faster remote.": member.remote,
        "Use a GPU, or a remote engine that has one.": not member.remote,
        "Or set engine to piper, which is far lighter.": member.engine.name != "piper",
    }
    return [remedy for remedy, applies in remedies.items() if applies]
