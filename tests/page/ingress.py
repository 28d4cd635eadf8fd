"""A proxy on loopback that serves under a path prefix, as Home Assistant's ingress does."""

import json
import secrets
from contextlib import suppress

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from wyoming_vibevoice.tasks import first_of

_FRAME = '<!doctype html><link rel="icon" href="data:,"><iframe src="{}"></iframe>'
_PER_HOP = {"connection", "content-length", "transfer-encoding", "upgrade", "accept-encoding"}


class Ingress:
    """Its own `/` frames the page. Anything else outside the prefix is a `stray`."""

    def __init__(self):
        # The page keeps its storage by path, so no test meets that of another.
        self._prefix = f"/api/hassio_ingress/{secrets.token_hex(8)}"
        self.target = None
        self.refusal = None  # a status to answer with, in place of the server
        self.requests, self.strays = [], []
        self.messages = []  # the JSON that pages sent over sockets

    async def __aenter__(self):
        self._client = aiohttp.ClientSession()
        self._server = RawTestServer(self._answer, host="127.0.0.1")
        await self._server.start_server(shutdown_timeout=0.1)
        self.origin = f"http://127.0.0.1:{self._server.port}"
        self.url = f"{self.origin}{self._prefix}/"
        return self

    async def __aexit__(self, *_):
        await self._client.close()
        await self._server.close()

    def sent(self, action):
        return [message for message in self.messages if message["action"] == action]

    async def _answer(self, request):
        if request.path == "/":
            return web.Response(text=_FRAME.format(self.url), content_type="text/html")
        if not request.path.startswith(f"{self._prefix}/"):
            self.strays.append(request.path)
            return web.Response(status=404)
        path = request.raw_path.removeprefix(self._prefix)
        self.requests.append(path)
        relay = self._socket if "Upgrade" in request.headers else self._plain
        if not self.refusal:
            with suppress(aiohttp.ClientError):
                return await relay(request, self.target + path, _passed_on(request.headers))
        return web.Response(status=self.refusal or 502, text="The proxy's own words")

    async def _plain(self, request, url, headers):
        body = await request.read()
        async with self._client.request(request.method, url, headers=headers, data=body) as answer:
            response = web.StreamResponse(status=answer.status, headers=_passed_on(answer.headers))
            with suppress(aiohttp.ClientError, ConnectionError):
                await response.prepare(request)
                async for part in answer.content.iter_any():
                    await response.write(part)
            return response

    async def _socket(self, request, url, headers):
        async with self._client.ws_connect(url, headers=headers) as server:
            page = web.WebSocketResponse()
            await page.prepare(request)
            await first_of(_pipe(page, server, self.messages), _pipe(server, page, []))
            await page.close()
            return page


def _passed_on(headers):
    return {
        name: value
        for name, value in headers.items()
        if name.lower() not in _PER_HOP and not name.lower().startswith("sec-websocket")
    }


async def _pipe(source, sink, seen):
    with suppress(ConnectionError):
        async for message in source:
            if message.type == aiohttp.WSMsgType.TEXT:
                seen.append(json.loads(message.data))
                await sink.send_str(message.data)
            elif message.type == aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
