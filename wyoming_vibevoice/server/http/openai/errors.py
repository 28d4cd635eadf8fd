"""Failures in the shape that OpenAI's clients read."""

from http import HTTPStatus

from aiohttp import web

from wyoming_vibevoice.server.http.errors import Failure

_TYPES = {
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.FORBIDDEN: "permission_error",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
}


def error_fields(failure: Failure, param: str | None = None) -> dict[str, str | None]:
    ours = failure.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    kind = _TYPES.get(failure.status, "server_error" if ours else "invalid_request_error")
    return {"message": failure.error, "type": kind, "param": param, "code": failure.code}


def error_response(failure: Failure, param: str | None = None) -> web.Response:
    body = {"error": error_fields(failure, param)}
    return web.json_response(body, status=failure.status, headers=failure.headers())
