"""The three calls to Home Assistant's REST API, directly or through the Supervisor."""

import json
from dataclasses import dataclass
from typing import Any

import aiohttp

from wyoming_vibevoice.errors import SpeechError

SENSOR = "sensor.vibevoice_engine"
MAX_ANSWER_BYTES = 1 << 20


class LinkError(SpeechError):
    """Its words quote nothing that was sent or received."""


class RefusedError(LinkError):
    """Home Assistant counts this as a failed login, and may ban an address that keeps trying."""


@dataclass(frozen=True, repr=False)
class HomeAssistantApi:
    session: aiohttp.ClientSession
    url: str
    token: str

    async def country(self) -> str | None:
        config = await self._call("GET", "config")
        if not (isinstance(config, dict) and "components" in config):
            raise LinkError("what answers at that address is not Home Assistant")
        return country if isinstance(country := config.get("country"), str) else None

    async def clear_cache(self) -> None:
        await self._call("POST", "services/tts/clear_cache", {})

    async def set_sensor(self, state: dict[str, Any]) -> None:
        await self._call("POST", f"states/{SENSOR}", state)

    async def _call(self, method: str, path: str, body: object = None) -> object:
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            async with self.session.request(
                method, f"{self.url}/api/{path}", json=body, headers=headers, allow_redirects=False
            ) as answer:
                if answer.status in (401, 403):
                    raise RefusedError(f"it refuses the token (HTTP {answer.status})")
                if answer.status not in (200, 201):
                    raise LinkError(f"it answers HTTP {answer.status} for /api/{path}")
                return json.loads(await _read(answer))
        except TimeoutError:
            raise LinkError("it does not answer in time") from None
        except aiohttp.ClientSSLError:
            raise LinkError("it has no HTTPS there, or its certificate is not trusted") from None
        except (aiohttp.ClientConnectionError, aiohttp.InvalidURL):
            raise LinkError("there is no connection to it") from None
        except (aiohttp.ClientError, ValueError, RecursionError):
            raise LinkError("what answers at that address is not Home Assistant") from None


async def _read(answer: aiohttp.ClientResponse) -> bytearray:
    content = bytearray()
    async for part in answer.content.iter_any():
        content += part
        if len(content) > MAX_ANSWER_BYTES:
            raise LinkError(f"its answer is larger than {MAX_ANSWER_BYTES >> 20} MiB")
    return content
