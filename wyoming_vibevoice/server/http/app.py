"""The HTTP application: its routes, its answer to any failure, and its start and end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_vibevoice.errors import BusyError, RequestError, SettingsError, ShutdownError
from wyoming_vibevoice.server.http import connection, openai, stream
from wyoming_vibevoice.server.http.api import (
    catalogue,
    health,
    metrics,
    phrases,
    pronunciations,
    remotes,
    self_check,
    settings,
    status,
    voices,
)
from wyoming_vibevoice.server.http.api.openapi import with_document
from wyoming_vibevoice.server.http.context import CONTEXT, Context
from wyoming_vibevoice.server.http.errors import Failure, Refusal
from wyoming_vibevoice.server.http.files import add_files
from wyoming_vibevoice.server.http.guard import add_headers, guard
from wyoming_vibevoice.server.http.routes import MAX_BODY_BYTES
from wyoming_vibevoice.server.port import Port
from wyoming_vibevoice.settings import Address

CLOSING_S = 1.5  # for handlers to send their errors
_CANCEL_S = 0.25

_MODULES = (
    stream,
    openai,
    voices,
    catalogue,
    settings,
    remotes,
    pronunciations,
    phrases,
    status,
    self_check,
    metrics,
    health,
)
ROUTES = with_document([route for module in _MODULES for route in module.ROUTES])


@asynccontextmanager
async def serve_http(context: Context, address: Address) -> AsyncIterator[Address]:
    """Gives the address in use, which differs from the one asked for if its port was 0."""
    runner = web.AppRunner(
        await make_app(context), handler_cancellation=True, shutdown_timeout=_CANCEL_S
    )
    await runner.setup()
    port = Port(lambda: connection.Connection(cast(web.Server, runner.server), context.limits))
    try:
        await port.open(address, context.limits.max_connections, "--http", address)
    except SettingsError:
        await runner.cleanup()
        raise
    # A task, so that this server and Wyoming's close side by side.
    ending = asyncio.create_task(_end(context, port, runner))
    try:
        yield Address(address.host, port.number)
    finally:
        context.draining.set()
        context.closing.set()
        await ending


async def hand_over_http(context: Context) -> None:
    """Wait for the requests in progress, and for broken sessions that may yet be resumed."""
    context.handing_over.set()
    service = context.service
    while context.handlers or service.replies:
        await service.replies_changed.until(lambda: not service.replies)
        await _handlers_done(context)


async def drain_http(context: Context) -> None:
    """Take no more requests, and wait until every reply has been spoken and sent."""
    context.draining.set()
    service = context.service
    await service.replies_changed.until(lambda: not service.replies)
    await _handlers_done(context)


async def make_app(context: Context) -> web.Application:
    app = web.Application(
        middlewares=[_answer_failures, _admit, guard], client_max_size=MAX_BODY_BYTES
    )
    app[CONTEXT] = context
    app.on_response_prepare.append(add_headers)
    for setup in (metrics.setup, stream.setup, status.setup, remotes.setup):
        setup(app)
    for route in ROUTES:
        app.router.add_route(route.method, route.path, route.handle)
        if route.path == "/health":  # `wget --spider` and some watchdogs ask this way
            app.router.add_route("HEAD", route.path, route.handle)
    await asyncio.to_thread(add_files, app)
    return app


async def _end(context: Context, port: Port, runner: web.AppRunner) -> None:
    await context.draining.wait()
    await port.close()
    await context.closing.wait()
    await _handlers_done(context)
    await runner.cleanup()


async def _handlers_done(context: Context) -> None:
    if context.handlers:
        await asyncio.wait(context.handlers, timeout=CLOSING_S)


@web.middleware
async def _admit(request: web.Request, handler: Handler) -> web.StreamResponse:
    context, client = request.app[CONTEXT], cast(connection.Connection, request.protocol)
    client.request_arrived()
    if client.surplus:
        raise BusyError(f"the limit of {context.limits.max_connections} connections is reached", 1)
    if context.draining.is_set():  # over a connection that was kept open
        raise ShutdownError
    if task := asyncio.current_task():  # one for each request; it also sends the answer
        context.handlers.add(task)
        task.add_done_callback(context.handlers.discard)
    return await handler(request)


@web.middleware
async def _answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ConnectionError:
        raise
    except Exception as error:
        failure = Failure.of(_translated(error))
        if request.writer.output_size:  # a clean end would pass for success
            raise ConnectionError("the answer has begun, so it can only be cut off") from None
        for_openai = request.path.startswith("/v1/")
        response = openai.error_response(failure) if for_openai else failure.response()
        if isinstance(error, web.HTTPMethodNotAllowed):
            response.headers["Allow"] = error.headers["Allow"]
        if cast(connection.Connection, request.protocol).surplus:
            response.force_close()
        return response


def _translated(error: Exception) -> Exception:
    if isinstance(error, web.HTTPNotFound):
        return Refusal("not-found", "there is no such route")
    if isinstance(error, web.HTTPMethodNotAllowed):
        return Refusal("bad-method", f"this route takes {', '.join(sorted(error.allowed_methods))}")
    if isinstance(error, web.HTTPClientError):
        return RequestError(error.text or error.reason)
    return error
