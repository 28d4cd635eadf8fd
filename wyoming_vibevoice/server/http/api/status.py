"""What the server is doing: once, as server-sent events, and as a file for a bug report."""

import asyncio
import json
import os
import platform
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata

from aiohttp import web

from wyoming_vibevoice import __version__, machine
from wyoming_vibevoice.errors import BusyError
from wyoming_vibevoice.server.http.api.engine_facts import pool_facts
from wyoming_vibevoice.server.http.api.history import History
from wyoming_vibevoice.server.http.api.phrases import cache_facts
from wyoming_vibevoice.server.http.api.self_check import self_check_facts
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.routes import Route, Values
from wyoming_vibevoice.server.wyoming.discovery import reachable_hosts
from wyoming_vibevoice.settings.plain import shown_values
from wyoming_vibevoice.tasks import cancel, first_of

UNREAD_S = 30.0
_PACKAGES = ("aiohttp", "av", "llvmlite", "numpy", "onnxruntime", "piper-tts", "torch", "wyoming")
_EVENT_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


@dataclass
class _State:
    history: History
    cpu_advice: str | None
    started_at: float = field(default_factory=time.monotonic)
    watchers: int = 0


_STATE = web.AppKey("status", _State)


def setup(app: web.Application) -> None:
    service = app[CONTEXT].service
    history = History(service, app[CONTEXT].limits.kept_replies)
    app[_STATE] = _State(history, machine.cpu_advice())

    async def keep_history(_: web.Application) -> AsyncIterator[None]:
        service.on_report.append(history.add)
        forgetting = asyncio.create_task(history.forget_texts())
        yield
        service.on_report.remove(history.add)
        await cancel(forgetting)

    app.cleanup_ctx.append(keep_history)


async def _facts(app: web.Application, *, with_text: bool = True) -> Values:
    context, state = app[CONTEXT], app[_STATE]
    service, pool = context.service, context.service.pool
    memory, cache = await asyncio.to_thread(lambda: (_memory(), cache_facts(service.phrases.cache)))
    hosts = await asyncio.to_thread(_hosts, uri := context.wyoming_uri)
    return {
        "version": __version__,
        "uptime_s": round(time.monotonic() - state.started_at),
        **pool_facts(pool),
        "self_check": self_check_facts(pool),
        "active": service.replies,
        "cpu_advice": state.cpu_advice,
        "memory": memory,
        "cache": cache,
        "wyoming": {"uri": uri, "hosts": hosts, "zeroconf": service.settings.zeroconf},
        "home_assistant": context.home_assistant and context.home_assistant.facts,
        "replies": state.history.replies(with_text=with_text),
    }


def _hosts(uri: str | None) -> list[str]:
    """What to enter in Home Assistant, where the URI does not tell."""
    if uri and uri.startswith("tcp://0.0.0.0:"):
        with suppress(OSError):  # a sandbox may hide the interfaces
            return reachable_hosts("0.0.0.0")
    return []


def _memory() -> Values:
    resident = machine.resident_bytes()
    return {
        "bytes": resident,
        "peak_bytes": max(resident, machine.peak_resident_bytes()),  # the kernel updates it lazily
        "available_bytes": machine.available_bytes(),
    }


async def _status(request: web.Request, _: Values) -> web.Response:
    return web.json_response(await _facts(request.app))


async def _events(request: web.Request, _: Values) -> web.StreamResponse:
    state, most = request.app[_STATE], request.app[CONTEXT].limits.max_watchers
    if state.watchers >= most:
        raise BusyError(f"the limit of {most} watchers of the status is reached", 5)
    state.watchers += 1
    response = web.StreamResponse(headers=_EVENT_HEADERS)
    try:
        await response.prepare(request)
        context = request.app[CONTEXT]
        await first_of(
            _send_events(request, response), context.draining.wait(), context.handing_over.wait()
        )
    except TimeoutError:
        if request.transport:  # closing would wait for it to read
            request.transport.abort()
    finally:
        state.watchers -= 1
    return response


async def _send_events(request: web.Request, response: web.StreamResponse) -> None:
    while True:
        event = f"data: {json.dumps(await _facts(request.app))}\n\n"
        async with asyncio.timeout(UNREAD_S):
            await response.write(event.encode())
        await asyncio.sleep(request.app[CONTEXT].limits.status_every_s)


async def _diagnostics(request: web.Request, _: Values) -> web.Response:
    report = {
        "system": await asyncio.to_thread(_system),
        "settings": shown_values(request.app[CONTEXT].service.settings),
        "status": await _facts(request.app, with_text=False),
    }
    saved_as = 'attachment; filename="wyoming-vibevoice-diagnostics.json"'
    text = json.dumps(report, indent=2)
    return web.json_response(text=text, headers={"Content-Disposition": saved_as})


def _system() -> Values:
    packages = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    return {
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cpus": os.cpu_count(),
        "packages": packages,
    }


ROUTES = [
    Route("GET", "/api/status", "The engines, memory, the cache and the last replies", _status),
    Route(
        "GET",
        "/api/status/events",
        "The status each second, as server-sent events",
        _events,
        produces=("text/event-stream",),
    ),
    Route("GET", "/api/diagnostics", "A report without secrets or spoken text", _diagnostics),
]
