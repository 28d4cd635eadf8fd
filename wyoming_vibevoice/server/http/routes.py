"""A route declares its input once; that both checks requests and describes them in OpenAPI."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import voluptuous as vol
from aiohttp import web
from aiohttp.http import HttpProcessingError

from wyoming_vibevoice.errors import LimitError, RequestError
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.errors import Refusal
from wyoming_vibevoice.settings.checks import did_you_mean

MAX_BODY_BYTES = 1 << 20
MAX_FIELDS = 256  # of a query or a JSON object; checking them holds the event loop up

Values = dict[str, Any]
Fields = dict[vol.Marker, object]  # part of a schema


def text_up_to(chars: int) -> vol.All:
    """Unlike a setting's text, it may have several lines."""
    problem = f"must be Unicode text of up to {chars:,} characters"
    return vol.All(str, vol.Length(max=chars), _encodable, msg=problem)


def _encodable(text: str) -> str:
    text.encode()  # JSON can carry half a surrogate pair
    return text


REVISION: Fields = {
    vol.Required("revision", description="as the last answer gave it"): text_up_to(64)
}


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    handler: Callable[[web.Request, Values], Awaitable[web.StreamResponse]]  # gets both, merged
    query: vol.Schema | None = None
    body: vol.Schema | None = None  # of a JSON object
    produces: tuple[str, ...] = ("application/json",)
    checks_itself: bool = False  # the schemas only describe it, as it has its own way to refuse

    async def handle(self, request: web.Request) -> web.StreamResponse:
        values: Values = {}
        if self.query and not self.checks_itself:
            values |= checked(self.query, query_of(request))
        if self.body and not self.checks_itself:
            # A form on another site cannot send this type.
            if self.path.startswith("/api/") and not _is_json(request):
                raise Refusal("bad-type", "the Content-Type must be application/json")
            values |= checked(self.body, await body_of(request))
        return await self.handler(request, values)


def _is_json(request: web.Request) -> bool:
    # Not `request.content_type`, whose parser recurses at each "(".
    kind = request.headers.get("Content-Type", "").partition(";")[0]
    return kind.strip().lower() == "application/json"


class BadParameter(RequestError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name} {problem}")
        self.name, self.problems = name, {name: problem}


def query_of(request: web.Request) -> Values:
    """Without the token, which the guard has dealt with."""
    _check_count(request.rel_url.raw_query_string.count("&") + 1)
    query = request.query
    if len(set(query)) < len(query):
        twice = next(name for name in query if len(query.getall(name)) > 1)
        raise BadParameter(shown(twice), "is given twice")
    return {name: value for name, value in query.items() if name != "token"}


async def body_of(request: web.Request) -> Values:
    wait_s = request.app[CONTEXT].limits.silence_s
    try:
        async with asyncio.timeout(wait_s):
            return json_object(await request.read())
    except TimeoutError:
        raise Refusal("timeout", f"the body did not arrive within {wait_s:g} s") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise RequestError("the body is cut off, or wrongly encoded") from None
    except web.HTTPRequestEntityTooLarge:
        raise LimitError(
            f"the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"
        ) from None


def json_object(data: str | bytes) -> Values:
    try:
        found = json.loads(data, object_hook=_counted)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise RequestError("expected a JSON object")
    return found


def _counted(fields: Values) -> Values:
    _check_count(len(fields))
    return fields


def _check_count(fields: int) -> None:
    if fields > MAX_FIELDS:
        raise LimitError(f"there are more parameters than the limit of {MAX_FIELDS}")


def checked(schema: vol.Schema, values: Mapping[str, Any], prefix: str = "") -> Values:
    """The error names the parameter and its range, and never repeats its value."""
    try:
        return dict(schema(dict(values)))
    except vol.MultipleInvalid as errors:
        error = errors.errors[0]
        name, problem = ".".join(shown(str(key)) for key in error.path), str(error.msg)
        if isinstance(error, vol.RequiredFieldInvalid):
            problem = "is missing"
        elif problem == "extra keys not allowed":
            problem = f"is not a parameter{did_you_mean(name, list(map(str, schema.schema)))}"
        raise BadParameter(prefix + name, problem) from None


def shown(name: str) -> str:
    return ascii(name[:40])[1:-1]
