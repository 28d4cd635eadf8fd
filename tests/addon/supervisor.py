"""A mock of the two parts of the Supervisor that the add-on meets: discovery and ingress."""

from collections import deque

import aiohttp
from aiohttp import web

from wyoming_vibevoice.tasks import first_of

TOKEN = "the-supervisors-token"
PEER = "127.0.0.2"  # where its ingress requests come from
INGRESS = "/ingress/secret/"
_NOT_PASSED_ON = ("content-length", "content-encoding", "transfer-encoding", "sec-websocket-")


class Supervisor:
    """Use it in `async with`."""

    def __init__(self):
        self.discoveries = []
        self.faults = deque()  # the HTTP status for each of the next discoveries
        self.addon = None  # the URL that ingress leads to

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/discovery", self._discover)
        app.router.add_route("*", INGRESS + "{path:.*}", self._ingress)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(local_addr=(PEER, 0)))
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self.http.close()

    async def _discover(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized
        if self.faults:
            return web.Response(status=self.faults.popleft())
        self.discoveries.append(await request.json())
        return web.json_response({"result": "ok", "data": {"uuid": "0" * 32}})

    async def _ingress(self, request):
        """Like the real one, it passes on the browser's Host and Origin as they are."""
        url = f"{self.addon}/{request.match_info['path']}"
        options = {"headers": _passed_on(request.headers), "params": request.query}
        if request.headers.get("Upgrade", "").lower() == "websocket":
            browser = web.WebSocketResponse()
            await browser.prepare(request)
            async with self.http.ws_connect(url, **options) as addon:
                await first_of(_relay(browser, addon), _relay(addon, browser))
            return browser
        body = await request.read()
        async with self.http.request(request.method, url, data=body, **options) as answer:
            headers = _passed_on(answer.headers)
            return web.Response(status=answer.status, headers=headers, body=await answer.read())


def _passed_on(headers):
    return {k: v for k, v in headers.items() if not k.lower().startswith(_NOT_PASSED_ON)}


async def _relay(source, sink):
    async for message in source:
        send = sink.send_str if message.type is aiohttp.WSMsgType.TEXT else sink.send_bytes
        await send(message.data)
