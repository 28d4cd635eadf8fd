"""Any failure as a client sees it: a stable code, the cause, and what to do."""

import logging
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from aiohttp import web

from wyoming_vibevoice.errors import BusyError, RemoteError, SpeechError, code_of, explain

_LOGGER = logging.getLogger(__name__)

_SEE_THE_LOG = "The server's log has more."
_BY_CODE = {
    "bad-request": (HTTPStatus.BAD_REQUEST, "Correct the request; /openapi.json describes it."),
    "bad-setting": (HTTPStatus.BAD_REQUEST, "Correct that setting."),
    "bad-voice": (HTTPStatus.BAD_REQUEST, "Choose a voice that /api/voices lists."),
    "limit": (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Send less at a time."),
    "busy": (HTTPStatus.TOO_MANY_REQUESTS, "Wait for retry_after_s seconds, then try again."),
    "cannot-resume": (HTTPStatus.GONE, "Start a new session."),
    "unavailable": (HTTPStatus.SERVICE_UNAVAILABLE, "Try again later; /health tells the state."),
    "download-failed": (HTTPStatus.SERVICE_UNAVAILABLE, "Check the server's network and disk."),
    "cannot-save": (HTTPStatus.INSUFFICIENT_STORAGE, "Check the server's disk and permissions."),
    "unauthorized": (HTTPStatus.UNAUTHORIZED, "Send Authorization: Bearer TOKEN, or ?token=TOKEN."),
    "forbidden": (HTTPStatus.FORBIDDEN, "Only the server's flags or settings file can allow this."),
    "not-found": (HTTPStatus.NOT_FOUND, "Check the request against /openapi.json."),
    "bad-method": (HTTPStatus.METHOD_NOT_ALLOWED, "Use one of those methods."),
    "bad-type": (HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send that Content-Type header."),
    "timeout": (HTTPStatus.REQUEST_TIMEOUT, "Send the request again."),
    "conflict": (HTTPStatus.CONFLICT, "Get it anew, and make your change again."),
}


class Refusal(SpeechError):
    """With a code that only HTTP has, or with what is wrong in each field of a form."""

    def __init__(self, code: str, message: str, problems: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.problems = code, problems


@dataclass(frozen=True)
class Failure:
    status: HTTPStatus
    code: str
    error: str
    suggestion: str
    retry_after_s: int | None = None
    problems: dict[str, str] | None = None  # by the name of the field

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if not isinstance(error, SpeechError):
            _LOGGER.warning("A request failed: %s", explain(error), exc_info=error)
        code = code_of(error)
        retry_after_s = error.retry_after_s if isinstance(error, BusyError) else None
        status, suggestion = _BY_CODE.get(code, (HTTPStatus.INTERNAL_SERVER_ERROR, _SEE_THE_LOG))
        problems = getattr(error, "problems", None)
        told = error.in_full if isinstance(error, RemoteError) else explain(error)
        return cls(status, code, told, suggestion, retry_after_s, problems)

    def fields(self) -> dict[str, Any]:
        retry = {"retry_after_s": self.retry_after_s} if self.retry_after_s else {}
        return {"code": self.code, "error": self.error, "suggestion": self.suggestion, **retry}

    def headers(self) -> dict[str, str]:
        if self.status == HTTPStatus.UNAUTHORIZED:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(self.retry_after_s)} if self.retry_after_s else {}

    def response(self) -> web.Response:
        body = self.fields() | ({"problems": self.problems} if self.problems else {})
        return web.json_response(body, status=self.status, headers=self.headers())
