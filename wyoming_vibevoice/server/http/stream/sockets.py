"""Sessions on sockets: accepting, resuming, pings, and the way each one closes."""

import asyncio
import json
import secrets
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from wyoming_vibevoice.errors import BusyError, LimitError, ResumeError, ShutdownError
from wyoming_vibevoice.server import SEND_BUFFER_BYTES, limit_send_buffer
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.server.http.errors import Failure
from wyoming_vibevoice.server.http.guard import fail_when_revoked, is_ingress
from wyoming_vibevoice.server.http.routes import (
    MAX_BODY_BYTES,
    BadParameter,
    Values,
    checked,
    query_of,
)
from wyoming_vibevoice.server.http.stream.outbox import write
from wyoming_vibevoice.server.http.stream.parameters import INIT, of_socket
from wyoming_vibevoice.server.http.stream.session import Session
from wyoming_vibevoice.speech.feed import check_length
from wyoming_vibevoice.tasks import cancel, first_of

MAX_UNSENT = 64  # events for a client that does not read; its own messages then wait
CLOSING_S = 1.0
SESSION_HEADER = "Speech-Session"  # tells a balancer where to send the socket that resumes


class _Gone(Exception):
    """The connection ended without the client's saying goodbye."""


class Sockets:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._numbered: dict[str, Session] = {}
        self._holders: dict[Session, asyncio.Task[None]] = {}  # serving it, or waiting for that

    async def close(self) -> None:
        await cancel(*self._holders.values())
        for session in list(self._holders):
            await self._end(session)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(
            timeout=self._context.limits.unread_s,
            autoping=False,
            compress=False,
            max_msg_size=MAX_BODY_BYTES,
            writer_limit=SEND_BUFFER_BYTES,
        )
        if not socket.can_prepare(request):
            raise BadParameter("Upgrade", "must be websocket on this route")
        limit_send_buffer(request.transport)
        id = secrets.token_urlsafe(16)
        if "numbered" in request.query and "resume" not in request.query:
            socket.headers[SESSION_HEADER] = id
        await socket.prepare(request)
        try:
            session = await self._session_for(query_of(request), socket, id)
        except Exception as error:
            await first_of(_refuse(socket, Failure.of(error)), timeout_s=CLOSING_S)
            return socket
        # In a task of its own, so that a resuming socket can take the session from this one.
        serving = self._holders[session] = asyncio.create_task(
            self._serve(session, request, socket)
        )
        await asyncio.wait([serving])
        return socket

    async def _session_for(self, query: Values, socket: web.WebSocketResponse, id: str) -> Session:
        own = of_socket(query)
        if "resume" in own:
            return await self._resumed(own, socket)
        check_length(len(own.get("text", "")))
        session = Session(self._context, id, numbered=own.get("numbered", False))
        # Microsoft's server ignores what it does not know, and its clients may count on that.
        strange = [name for name in query if name not in INIT.schema] if "text" in own else []
        await session.init({name: value for name, value in query.items() if name not in strange})
        for name in strange[:MAX_UNSENT]:
            try:
                checked(INIT, {name: None})
            except BadParameter as error:
                session.warn(error)
        only_the_demos = {*own, *query} - {*strange} <= {"text", "voice", "cfg", "steps"}
        session.outbox.speaks_demo = "text" in own and only_the_demos
        if session.outbox.numbered:
            limits = self._context.limits
            if len(self._numbered) >= limits.max_numbered:
                raise BusyError(
                    f"the limit of {limits.max_numbered} numbered sessions is reached",
                    int(limits.resume_s),
                )
            self._numbered[session.id] = session
        if "text" in own:
            session.speak_only(own["text"])
        return session

    async def _resumed(self, own: Values, socket: web.WebSocketResponse) -> Session:
        if "after" not in own:
            raise BadParameter("after", "is missing")
        while (session := self._numbered.get(own["resume"])) and not self._holders[session].done():
            session.outbox.check_holds(own["after"])  # before the present socket is given up
            await cancel(self._holders[session])
        if not session:
            raise ResumeError("there is no such session, or it has ended")
        self._holders[session] = asyncio.create_task(self._expire(session))
        session.outbox.rewind(own["after"])
        resumed = json.dumps({"type": "resumed", "received": session.received})
        await write(socket, resumed, self._context.limits.unread_s)
        self._holders[session].cancel()
        return session

    async def _serve(
        self, session: Session, request: web.Request, socket: web.WebSocketResponse
    ) -> None:
        try:
            all_was_read = await self._run(session, request, socket)
        finally:
            if request.transport and socket.close_code in (None, WSCloseCode.ABNORMAL_CLOSURE):
                request.transport.abort()  # or it would wait for a reader that is gone
        if session.outbox.numbered and not all_was_read:
            await self._expire(session)
        await self._end(session)

    async def _run(
        self, session: Session, request: web.Request, socket: web.WebSocketResponse
    ) -> bool:
        """False if the client may come back for more."""
        limits = self._context.limits
        try:
            await first_of(
                _listen(session, socket, self._context, proxied=is_ingress(request)),
                _send(session, socket),
                _ping(socket, limits.ping_s),
                _finish(session),
                self._context.fail_when_closing(),
                fail_when_revoked(request),
            )
        except _Gone:
            return False
        except Exception as error:
            failure, outbox = Failure.of(error), session.outbox
            await self._end(session, failure)
            with suppress(LimitError):
                await first_of(outbox.send_to(socket), outbox.sent(), timeout_s=CLOSING_S)
            await first_of(socket.close(code=_close_code(failure)), timeout_s=CLOSING_S)
            return True
        # It waits for the client's answer: a reset would lose what a slow reader has yet to read.
        await first_of(socket.close(code=_close_code(session.failure)), timeout_s=limits.unread_s)
        return socket.close_code != WSCloseCode.ABNORMAL_CLOSURE

    async def _expire(self, session: Session) -> None:
        await first_of(self._context.closing.wait(), timeout_s=self._context.limits.resume_s)
        await self._end(session)

    async def _end(self, session: Session, failure: Failure | None = None) -> None:
        self._numbered.pop(session.id, None)
        self._holders.pop(session, None)
        await session.close(failure)


async def _listen(
    session: Session, socket: web.WebSocketResponse, context: Context, *, proxied: bool
) -> None:
    """Returns when the client says goodbye. Ingress says that for a broken connection too."""
    pong_s = context.limits.pong_s
    while True:
        await session.outbox.sent(MAX_UNSENT)
        try:
            message = await socket.receive(pong_s)
        except TimeoutError:
            raise LimitError(f"the client answered no ping for {pong_s:g} s") from None
        if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
            await session.handle(message.data)
        elif message.type == WSMsgType.PING:
            with suppress(ConnectionError):
                await socket.pong(message.data)
        elif message.type == WSMsgType.CLOSE and message.data == WSCloseCode.OK and not proxied:
            return
        elif message.type != WSMsgType.PONG:
            raise _Gone
        await asyncio.sleep(0)  # a flood of buffered messages would never yield


async def _send(session: Session, socket: web.WebSocketResponse) -> None:
    await session.outbox.send_to(socket)
    raise _Gone


async def _ping(socket: web.WebSocketResponse, every_s: float) -> None:
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(every_s)
            await socket.ping()
    raise _Gone


async def _finish(session: Session) -> None:
    await session.finished()
    await session.outbox.sent()


async def _refuse(socket: web.WebSocketResponse, failure: Failure) -> None:
    with suppress(ConnectionError):
        await socket.send_json({"type": "error", **failure.fields(), "fatal": True})
    await socket.close(code=_close_code(failure))


def _close_code(failure: Failure | None) -> WSCloseCode:
    if not failure:
        return WSCloseCode.OK
    if failure.code == "busy":
        return WSCloseCode.TRY_AGAIN_LATER
    if failure.error == str(ShutdownError()):
        return WSCloseCode.SERVICE_RESTART
    return WSCloseCode.POLICY_VIOLATION if failure.status < 500 else WSCloseCode.INTERNAL_ERROR
