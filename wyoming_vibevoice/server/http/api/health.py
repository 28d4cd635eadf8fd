"""Whether a request that names no voice would be spoken, for watchdogs."""

from http import HTTPStatus

from aiohttp import web

from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.guard import may_see_details
from wyoming_vibevoice.server.http.routes import Route, Values


async def _health(request: web.Request, _: Values) -> web.Response:
    pool = request.app[CONTEXT].service.pool
    routing = pool.routing
    health: Values = {"ready": routing.state is not None}
    if may_see_details(request):  # the message may name paths and other machines
        message = str(pool)
        if pool.ready and not routing.state and routing.why not in message:
            message += f". {routing.why}"
        health |= {"engine": routing.state and routing.state.engine.name, "message": message}
    status = HTTPStatus.OK if routing.state else HTTPStatus.SERVICE_UNAVAILABLE
    return web.json_response(health, status=status)


ROUTES = [Route("GET", "/health", "200 while it can speak, and 503 otherwise", _health)]
