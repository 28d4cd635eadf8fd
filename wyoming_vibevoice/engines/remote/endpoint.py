"""An HTTP server's address and credentials, and requests whose failures are `Fault`s."""

import base64
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit, urlunsplit

import aiohttp

from wyoming_vibevoice.engines.remote.faults import CONNECT_S, ITSELF, Fault, reason
from wyoming_vibevoice.engines.remote.voices import Listing
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Remote

_LOGGER = logging.getLogger(__name__)

INSTANCE_HEADER = "X-Instance"
MAX_JSON_BYTES = 4 << 20
MAX_ERROR_BYTES = 4096
KEEP_ALIVE_S = 2.0  # less than servers allow, so that none hangs up just as we ask again
SHORT_INSTRUCTIONS_CHARS = 500  # the most that Voicebox and vLLM take


@dataclass(frozen=True)
class Api:
    """What a server was found to offer, and how it is asked for speech."""

    listing: Listing
    url: str
    body: Callable[[str, Voice, dict[str, Any]], dict[str, Any]]  # from text, voice and `passed_to`
    may_stream: bool = False  # it has to be asked to, and some of its models then fail
    one_at_a_time: bool = False
    advice: str = ""  # for when it refuses a request


@dataclass(frozen=True)
class Answer:
    status: int
    json: Any = None
    refusal: Fault | None = None


class Endpoint:
    def __init__(self, remote: Remote, instance: str | None) -> None:
        self._instance = instance
        parts = urlsplit(remote.url)
        login, _, self._host = parts.netloc.rpartition("@")
        path = (
            parts.path.rstrip("/").removesuffix("/audio/speech") if parts.path.strip("/") else "/v1"
        )
        self.base = urlunsplit((parts.scheme, self._host, path, "", ""))
        self.root = self.base.removesuffix("/v1")
        self._query = f"?{parts.query}" if parts.query else ""
        name, _, password = map(unquote, login.partition(":"))
        basic = base64.b64encode(f"{name}:{password}".encode()).decode() if login else ""
        key = (remote.api_key or "").strip()
        self._authorization = f"Bearer {key}" if key else basic and f"Basic {basic}"
        tokens = [value for _, value in parse_qsl(parts.query) if len(value) >= 8]
        self.secrets = [key, basic, login, password or name, parts.query, *tokens]

    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=KEEP_ALIVE_S),
            headers={"Authorization": self._authorization} if self._authorization else {},
            timeout=aiohttp.ClientTimeout(connect=CONNECT_S),
        )

    async def get(self, session: aiohttp.ClientSession, url: str) -> Answer:
        async with self.request(session, url) as response:
            if response.status != HTTPStatus.OK:
                return Answer(response.status, refusal=await refusal(response))
            return Answer(response.status, await _read_json(response))

    @asynccontextmanager
    async def request(
        self, session: aiohttp.ClientSession, url: str, body: dict[str, Any] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A POST if there is a body. No redirect is followed: it would get the key or the text."""
        method, url = "GET" if body is None else "POST", url + self._query
        try:
            async with session.request(method, url, json=body, allow_redirects=False) as response:
                if self._instance and response.headers.get(INSTANCE_HEADER) == self._instance:
                    raise Fault(ITSELF)
                yield response
        except aiohttp.ClientConnectorError as error:
            raise Fault(f"cannot connect to {self._host}: {reason(error.os_error)}") from None
        except TimeoutError:
            raise Fault(f"cannot connect to {self._host}: no answer") from None
        except (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError):
            raise Fault("it closed the connection before the end of its answer") from None
        except aiohttp.ClientResponseError:
            raise Fault("its answer is not HTTP") from None
        except ValueError:
            raise Fault("its address or API key cannot be used in a request") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(f"the connection was lost: {reason(error)}") from None


@lru_cache(64)  # so that it warns once
def shortened(instructions: str) -> str:
    """To the last whole word that fits. Refused, they would cost the listener the voice too."""
    if len(instructions) <= (most := SHORT_INSTRUCTIONS_CHARS):
        return instructions
    _LOGGER.warning("A remote takes instructions of %d characters, so the rest is left out", most)
    return instructions[: most + 1].rsplit(" ", 1)[0][:most]


async def _read_json(response: aiohttp.ClientResponse) -> Any:
    """None if it is something else, such as the page that a web app shows on every path."""
    body = await _read(response, MAX_JSON_BYTES + 1)
    if len(body) > MAX_JSON_BYTES:
        raise Fault(f"its answer is larger than the limit of {MAX_JSON_BYTES >> 20} MiB")
    return _parsed(body)


async def refusal(response: aiohttp.ClientResponse) -> Fault:
    status = f"it answered HTTP {response.status}"
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return Fault(f"{status}; check its api_key")  # the body may quote part of the key
    if HTTPStatus.MULTIPLE_CHOICES <= response.status < HTTPStatus.BAD_REQUEST:
        return Fault(f"{status}, a redirect; set its url to the final address")
    if response.content_type == "text/html":
        advice = "" if response.status >= 500 else "; check its url"  # else a proxy's, for it
        return Fault(f"{status} with a web page{advice}")
    if response.status == HTTPStatus.NOT_FOUND:
        status += ", not found; check its url, model and voices"
    body = await _read(response, MAX_ERROR_BYTES)
    message = _message(_parsed(body)) or body.decode(errors="replace")
    return Fault(status, message)


async def _read(response: aiohttp.ClientResponse, most: int) -> bytes:
    body = bytearray()
    while len(body) < most and (part := await response.content.read(most - len(body))):
        body += part
    return bytes(body)


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _message(error: Any) -> str:
    """OpenAI has it in error.message; FastAPI in detail, where each server nests it its own way."""
    for _ in range(5):
        if isinstance(error, list) and error:
            error = error[0]
        elif isinstance(error, dict):
            error = next(filter(None, map(error.get, ("message", "msg", "detail", "error"))), None)
    return error if isinstance(error, str) else ""
