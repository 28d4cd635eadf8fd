"""Where the server is, and the requests that reach it."""

import asyncio
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from wyoming_vibevoice.client.values import Message, SpeechError, error_of, unreachable

CONNECT_S = 10.0
SILENCE_S = 40.0  # the server pings every 15 s

Socket = aiohttp.ClientWebSocketResponse
BROKEN = (aiohttp.ClientError, OSError)  # TimeoutError is one

_SCHEMES = {"ws": "http", "wss": "https", "http": "http", "https": "https"}


def base_of(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in _SCHEMES or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("the URL must be like ws://host:7860 or https://host/prefix")
    return f"{_SCHEMES[parts.scheme]}://{parts.netloc}{parts.path.rstrip('/')}"


class Server:
    def __init__(
        self, base: str, token: str | None, resume_s: float = 30.0, first_retry_s: float = 0.05
    ) -> None:
        """`resume_s` is as long as the server keeps a session."""
        self.resume_s, self.first_retry_s = resume_s, first_retry_s
        self._base = base
        self._http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else None
        )

    async def close(self) -> None:
        await self._http.close()

    async def get(self, path: str) -> Any:
        try:
            async with asyncio.timeout(CONNECT_S), self._http.get(self._base + path) as response:
                body = await response.json() if "json" in response.content_type else None
        except (*BROKEN, ValueError) as error:
            raise unreachable(error) from error
        if isinstance(body, dict) and body.keys() >= {"error", "code", "suggestion"}:
            raise error_of(body)
        if not response.ok or body is None:
            raise unreachable(f"{path} answered {response.status} {response.reason}")
        return body

    async def connect(self, **query: str | int) -> tuple[Socket, Message]:
        """Gives the socket with its first message, unless that is an error."""
        try:
            async with asyncio.timeout(CONNECT_S):
                socket = await self._http.ws_connect(
                    f"{self._base}/stream",
                    params=query,
                    timeout=aiohttp.ClientWSTimeout(ws_receive=SILENCE_S, ws_close=1),
                )
                return socket, await _greeting(socket)
        except aiohttp.WSServerHandshakeError as error:
            # Not chained: aiohttp's error holds the request's headers, and so the token.
            raise await self._refusal(error.status) from None
        except BROKEN as error:
            raise unreachable(error) from error

    async def _refusal(self, status: int) -> SpeechError:
        """A refused handshake's body cannot be read, but a plain request is refused alike."""
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            try:
                await self.get("/config")
            except SpeechError as error:
                return error
        return unreachable(f"/stream answered {status}")


async def abandon(socket: Socket) -> None:
    """Unlike a normal close, this leaves the session to be resumed."""
    await socket.close(code=aiohttp.WSCloseCode.GOING_AWAY)


async def _greeting(socket: Socket) -> Message:
    try:
        first = await socket.receive()
        if first.type != aiohttp.WSMsgType.TEXT:
            raise unreachable("it closed the socket")
        message: Message = first.json()
        if message["type"] == "error":
            raise error_of(message)
    except BaseException:
        await abandon(socket)
        raise
    return message
