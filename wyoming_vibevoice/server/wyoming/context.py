"""What a client may ask for in the `context` of a request. Other keys are its own business."""

from wyoming.event import Event

from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings

_PRIORITIES = {priority.name.lower(): priority for priority in Priority}


def request_of(
    event: Event, settings: Settings, voice: str | None, language: str | None
) -> SpeechRequest:
    priority, relays = _asked(event, "priority"), _asked(event, "relays")
    return SpeechRequest.of(
        settings,
        voice=voice,
        language=language,
        priority=_PRIORITIES.get(priority, Priority.REPLY)
        if isinstance(priority, str)
        else Priority.REPLY,
        fresh=_asked(event, "fresh") is True,
        relays=max(0, relays) if isinstance(relays, int) else 0,
        door="wyoming",
    )


def wants_progress(event: Event) -> bool:
    return _asked(event, "progress") is True


def _asked(event: Event, key: str) -> object:
    """A value of another kind is ignored, not refused: the client may mean something else by it."""
    context = event.data.get("context")
    return context.get(key) if isinstance(context, dict) else None
