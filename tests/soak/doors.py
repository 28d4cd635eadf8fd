"""One request through each front door, behind one small interface.

`ask` sends the request, and `audio` gives the bytes that come back. It ends only where the server
said that the reply is whole, raises `Told` for an explicit error, and `Cut` for any other end.
"""

import asyncio
import base64
import json
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from wyoming.event import Event, async_read_event, async_write_event

_RECEIVE_BYTES = 16 << 10  # so that a listener that stops reading is soon felt
_NUMBERS = struct.Struct("<IIQ")


class Told(Exception):
    """Its argument is the error's code."""


class Cut(Exception):
    pass


class Broken(Cut):
    """The connection was reset, which no client takes for success."""


@dataclass
class Request:
    sentences: list
    fragments: list  # of the text, each with the wait before it
    streamed: bool = False
    finishes: bool = True
    parameters: dict = field(default_factory=dict)  # as `/stream` names them

    @property
    def text(self):
        return "".join(fragment for _, fragment in self.fragments)

    async def written(self):
        for wait_s, fragment in self.fragments:
            await asyncio.sleep(wait_s)
            yield fragment

    def only(self, *names):
        return {name: value for name, value in self.parameters.items() if name in names}


def small_socket(address_info):
    opened = socket.socket(*address_info[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BYTES)
    return opened


class Door:
    format, rate = "pcm", 24_000
    transport = _response = None

    def __init__(self, server, request):
        self.server, self.request = server, request

    def hang_up(self, *, reset):
        # A connection that has gone back to the pool may be another visit's by now.
        if self.transport and (not self._response or self._response.connection):
            with suppress(OSError):
                linger = struct.pack("ii", reset, 0)
                raw = self.transport.get_extra_info("socket")
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.transport.abort()
        if self._response:
            self._response.close()


class Wyoming(Door):
    async def open(self):
        raw = small_socket((socket.AF_INET, socket.SOCK_STREAM, 0))
        raw.setblocking(False)
        await asyncio.get_running_loop().sock_connect(raw, self.server.wyoming)
        self._reader, self._writer = await asyncio.open_connection(sock=raw)
        self.transport = self._writer.transport

    async def ask(self):
        request = self.request
        context = request.only("priority", "fresh")
        start = {"voice": {"name": request.parameters.get("voice")}, "context": context}
        if request.streamed:
            await self._send("synthesize-start", **start)
            async for fragment in request.written():
                await self._send("synthesize-chunk", text=fragment)
        if not request.finishes:
            self._writer.write(b"" if request.streamed else b'{"type": "synthesize", "da')
            return
        await self._send("synthesize", text=request.text, **start)
        if request.streamed:
            await self._send("synthesize-stop")

    async def audio(self):
        last = "synthesize-stopped" if self.request.streamed else "audio-stop"
        try:
            while event := await async_read_event(self._reader):
                if event.type == last:
                    return
                if event.type == "error":
                    raise Told("busy" if "busy" in event.data["text"] else event.data["code"])
                if event.type == "audio-chunk":
                    self.rate = event.data["rate"]
                    yield event.payload or b""
        except ConnectionError:
            raise Broken from None
        except asyncio.IncompleteReadError:
            pass
        raise Cut("the connection was closed without an error")

    async def _send(self, kind, **data):
        await async_write_event(Event(kind, data), self._writer)


class WebSocket(Door):
    _socket = None

    async def open(self):
        request = self.request
        self.format = request.parameters.get("format", "pcm")
        self.rate = request.parameters.get("sample_rate", 24_000)
        self.numbered, self._seq, self._session = "numbered" in request.parameters, 0, None
        query = {
            name: "true" if value is True else value for name, value in request.parameters.items()
        }
        await self._connect(query | ({} if request.streamed else {"text": request.text}))

    async def ask(self):
        if self.request.streamed:
            async for fragment in self.request.written():
                await self.write(fragment)
            if self.request.finishes:
                await self._socket.send_json({"action": "end"})

    async def write(self, text):
        await self._socket.send_json({"action": "text", "text": text})

    async def interrupt(self):
        with suppress(ConnectionError):
            await self._socket.send_json({"action": "interrupt"})

    async def resume(self):
        self.hang_up(reset=True)
        await self._connect({"resume": self._session, "after": self._seq})

    async def audio(self):
        while True:
            try:
                message = await self._socket.receive()
            except ConnectionError:  # while answering a ping
                raise Broken from None
            if message.type == aiohttp.WSMsgType.BINARY:
                yield self._unnumbered(message.data)
            elif message.type != aiohttp.WSMsgType.TEXT:
                raise Cut("closed without done") if self._socket.close_code == 1000 else Broken
            elif self._ends(message.json()):
                break
        await self._goodbye()

    async def _connect(self, query):
        try:
            self._socket = await self.server.http.ws_connect("/stream", params=query)
        except aiohttp.WSServerHandshakeError as refusal:
            raise Told(f"HTTP {refusal.status}") from None
        self._response = self._socket._response
        self.transport = self._response.connection and self._response.connection.transport

    async def _goodbye(self):
        with suppress(ConnectionError):
            await self._socket.close()

    def _ends(self, event):
        self._session = event.get("session", self._session)
        if "seq" in event:
            self._count(event["seq"])
        if event["type"] == "error" and event["fatal"]:
            raise Told(event["code"])
        if event["type"] == "done" and event["interrupted"]:
            raise Told("interrupted")
        return event["type"] == "done"

    def _unnumbered(self, data):
        if not self.numbered:
            return data
        self._count(_NUMBERS.unpack_from(data)[0])
        return data[_NUMBERS.size :]

    def _count(self, seq):
        if seq != self._seq + 1:
            raise Cut(f"message {seq} came after {self._seq}")
        self._seq = seq


class Http(Door):
    """A `streamed` request gets server-sent events."""

    async def open(self):
        self.format = self.request.parameters.get("format", "pcm")

    async def ask(self):
        """The answer comes with the request, so `audio` does both."""

    async def audio(self):
        try:
            async with await self._post() as response:
                self.transport = response.connection and response.connection.transport
                self._response = response
                if response.status != 200:
                    raise Told((await response.json())["error"]["code"])
                if not self.request.streamed:
                    async for data in response.content.iter_any():
                        yield data
                    return
                async for event in _events(response):
                    if event["type"] == "error":
                        raise Told(event["error"]["code"])
                    if event["type"] == "speech.audio.done":
                        return
                    yield base64.b64decode(event["audio"])
        except aiohttp.ClientPayloadError:
            raise Told("cut off") from None  # which is how bare audio tells of an error
        except (aiohttp.ClientError, ConnectionError):
            raise Broken from None
        raise Cut("the events ended without speech.audio.done")

    async def _post(self):
        request = self.request
        body = request.only("voice", "priority", "speed") | {
            "input": request.text,
            "response_format": self.format,
            "stream_format": "sse" if request.streamed else "audio",
        }
        data = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        if not request.finishes:
            data, headers["Connection"] = data[:-5], "close"
        return await self.server.http.post("/v1/audio/speech", data=data, headers=headers)


async def _events(response):
    rest = b""
    async for data in response.content.iter_any():
        *events, rest = (rest + data).split(b"\n\n")
        for event in events:
            yield json.loads(event.removeprefix(b"data: "))
