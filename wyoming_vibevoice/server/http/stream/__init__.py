"""`/stream`: speech over a WebSocket, for one text or a session of many."""

from aiohttp import web

from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.routes import Route, Values
from wyoming_vibevoice.server.http.stream.parameters import QUERY
from wyoming_vibevoice.server.http.stream.sockets import Sockets

_SOCKETS = web.AppKey("sockets", Sockets)


def setup(app: web.Application) -> None:
    sockets = app[_SOCKETS] = Sockets(app[CONTEXT])

    async def close(_: web.Application) -> None:
        await sockets.close()

    app.on_cleanup.append(close)


async def _stream(request: web.Request, _: Values) -> web.StreamResponse:
    return await request.app[_SOCKETS].handle(request)


ROUTES = [
    Route(
        "GET",
        "/stream",
        "A WebSocket that streams speech, for one text or as a session",
        _stream,
        query=QUERY,
        produces=(),
        checks_itself=True,
    )
]
