"""Whether anything can speak, for watchdogs."""

from http import HTTPStatus

from aiohttp import web

from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.guard import may_see_details
from wyoming_vibevoice.server.http.routes import Route, Values


async def _health(request: web.Request, _: Values) -> web.Response:
    pool = request.app[CONTEXT].service.pool
    health: Values = {"ready": pool.ready is not None}
    if may_see_details(request):  # the message may name paths and other machines
        routing, message = pool.routing, str(pool)
        if routing.first_choice.up and not routing.state:
            message += f". {routing.why}"
        health |= {"engine": routing.state and routing.state.engine.name, "message": message}
    status = HTTPStatus.OK if pool.ready else HTTPStatus.SERVICE_UNAVAILABLE
    return web.json_response(health, status=status)


ROUTES = [Route("GET", "/health", "200 once an engine can speak, and 503 until then", _health)]
