"""`GET /health`, for this machine only."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_vibevoice.server import cannot_listen
from wyoming_vibevoice.settings import Address, is_loopback
from wyoming_vibevoice.speech.roster import Roster


@asynccontextmanager
async def serve_http(roster: Roster, address: Address) -> AsyncIterator[Address]:
    """Gives the address in use, which differs from the one asked for if its port was 0."""

    async def health(_: web.Request) -> web.Response:
        speaking = roster.speaking
        return web.json_response(
            {
                "ready": speaking is not None,
                "engine": speaking.name if speaking else None,
                "message": str(roster),
            },
            status=HTTPStatus.OK if speaking else HTTPStatus.SERVICE_UNAVAILABLE,
        )

    app = web.Application(middlewares=[_refuse_other_sites])
    app.router.add_get("/health", health)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise cannot_listen("--http", address, error) from error
        yield Address(address.host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


@web.middleware
async def _refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A web page can reach loopback through the user's browser, but not hide its own name."""
    try:
        local = is_loopback(urlsplit(f"//{request.host}").hostname or "")
    except ValueError:
        local = False
    if not local:
        raise web.HTTPForbidden(text="the Host header must name a loopback address")
    if request.headers.get("Origin") not in (None, f"http://{request.host}"):
        raise web.HTTPForbidden(text="requests from another Origin are refused")
    return await handler(request)
