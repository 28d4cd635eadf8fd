"""A mock of what the add-on meets of the Supervisor: discovery, ingress and the way to Core."""

import time
from collections import deque

import aiohttp
from aiohttp import web

from wyoming_vibevoice.tasks import first_of

TOKEN = "the-supervisors-token"
PEER = "127.0.0.2"  # where its ingress requests come from
INGRESS = "/ingress/secret/"
_NOT_PASSED_ON = ("content-length", "content-encoding", "transfer-encoding", "sec-websocket-")


class Core:
    """What is used of Home Assistant's REST API. With `real`, calls are passed on to that."""

    def __init__(self):
        self.real = None  # its URL and token
        self.calls, self.cleared_at, self.sensor, self.refusals = [], [], None, 0
        self.country, self.admin = "GB", True
        self.answer = None  # the arguments of a response that is given to every call

    async def handle(self, request):
        path = request.match_info["path"]
        known = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if not known or (path.startswith("states/") and not self.admin):
            self.refusals += 1
            raise web.HTTPUnauthorized
        self.calls.append(path)
        if self.real:
            return await self._pass_on(request, path, *self.real)
        if self.answer:
            return web.Response(**self.answer)
        match request.method, path:
            case "GET", "config":
                return web.json_response({"components": ["tts"], "country": self.country})
            case "POST", "services/tts/clear_cache":
                self.cleared_at.append(time.monotonic())
            case "POST", "states/sensor.vibevoice_engine":
                self.sensor = await request.json()
            case _:
                raise web.HTTPNotFound
        return web.json_response([])

    async def _pass_on(self, request, path, url, token):
        options = {"data": await request.read(), "headers": {"Authorization": f"Bearer {token}"}}
        async with aiohttp.request(request.method, f"{url}/api/{path}", **options) as answer:
            return web.Response(status=answer.status, body=await answer.read())


class Supervisor:
    """Use it in `async with`."""

    def __init__(self):
        self.discoveries = []
        self.faults = deque()  # the HTTP status for each of the next discoveries
        self.core = Core()
        self.addon = None  # the URL that ingress leads to

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/discovery", self._discover)
        app.router.add_route("*", "/core/api/{path:.+}", self.core.handle)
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
