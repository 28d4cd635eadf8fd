"""The last replies, for the status."""

import time
from collections import deque

from wyoming_vibevoice.server.http.routes import Values
from wyoming_vibevoice.speech.report import Report
from wyoming_vibevoice.speech.service import SpeechService

# By name, so that nothing added to a report becomes public by itself.
_FIELDS = (
    *("id", "door", "outcome", "chars", "engine", "voice", "source", "fell_back"),
    "wanted_voice",
    *("first_audio_s", "audio_s", "total_s", "rtf"),
    *("stalls", "stalled_s", "jitter_s", "backpressure_s"),
)


class History:
    def __init__(self, service: SpeechService, length: int) -> None:
        self._service = service
        self._replies: deque[Values] = deque(maxlen=length)

    def add(self, report: Report) -> None:
        self._replies.appendleft(
            {name: getattr(report, name) for name in _FIELDS}
            | {"priority": report.priority.name.lower(), "ended_at": time.time()}
            | {"text": report.text if self._service.settings.keep_text else None}
        )

    def replies(self, *, with_text: bool) -> list[Values]:
        """The latest first."""
        hidden = {} if with_text and self._service.settings.keep_text else {"text": None}
        return [reply | hidden for reply in self._replies]

    async def forget_texts(self) -> None:
        """Whenever `keep_text` is turned off. The pool announces each reload."""
        service = self._service
        while True:
            await service.pool.changed.until(lambda: service.settings.keep_text)
            await service.pool.changed.until(lambda: not service.settings.keep_text)
            for reply in self._replies:
                reply["text"] = None
