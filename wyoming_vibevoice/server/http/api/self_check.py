"""The self-check's result, its samples, and the user's say in it."""

import asyncio

import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.engines.self_check import SelfCheck
from wyoming_vibevoice.errors import RequestError
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.errors import Refusal
from wyoming_vibevoice.server.http.parameters import about
from wyoming_vibevoice.server.http.routes import Route, Values
from wyoming_vibevoice.settings.checks import switch
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.state import EngineState

_CHANGE = vol.Schema(
    {
        about("overruled", "let the engine speak although it failed"): switch,
        about("repeat", "load the engine anew, and check it again"): switch,
    }
)


def self_check_facts(pool: EnginePool) -> Values | None:
    if not (found := _checked(pool)):
        return None
    state, check = found
    return {"engine": state.engine.name, "title": state.engine.title, **check.report()}


def _checked(pool: EnginePool) -> tuple[EngineState, SelfCheck] | None:
    """The engine that has a self-check, once it has begun to load."""
    checks = ((state, state.engine.self_check) for state in pool.states)
    return next(((state, check) for state, check in checks if check and check.subject), None)


def _found(request: web.Request) -> tuple[EnginePool, EngineState, SelfCheck]:
    pool = request.app[CONTEXT].service.pool
    if not (found := _checked(pool)):
        raise Refusal("not-found", "no engine that checks itself has been loaded")
    return pool, *found


async def _report(request: web.Request, _: Values) -> web.Response:
    return web.json_response({"self_check": self_check_facts(request.app[CONTEXT].service.pool)})


async def _samples(request: web.Request, _: Values) -> web.Response:
    if not (wav := await asyncio.to_thread(_found(request)[2].samples)):
        raise Refusal("not-found", "the self-check has left no samples")
    return web.Response(body=wav, content_type="audio/wav")


async def _change(request: web.Request, values: Values) -> web.Response:
    if not values:
        return await _report(request, values)
    pool, state, check = _found(request)
    if check.running:
        raise Refusal("conflict", "the self-check is running; wait for its result")
    refused = check.refuses
    if "overruled" in values:
        if not (check.decides and check.record.problem):
            raise RequestError("overruled needs a failure that keeps the engine from speaking")
        await asyncio.to_thread(check.update, overruled=values["overruled"])
    check.repeat = values.get("repeat", False)
    if check.repeat or check.refuses != refused:
        pool.supervisor.reload(state)
    return await _report(request, values)


ROUTES = [
    Route("GET", "/api/self-check", "The self-check's report, fit to be published", _report),
    Route("POST", "/api/self-check", "Overrule or repeat the self-check", _change, body=_CHANGE),
    Route(
        "GET",
        "/api/self-check/samples",
        "What the engine said in its self-check",
        _samples,
        produces=("audio/wav",),
    ),
]
