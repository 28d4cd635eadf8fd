"""Scripted stand-ins for other servers, on real sockets, and helpers for talking to engines."""

import asyncio
import re
import struct
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.tts import SynthesizeStopped

from wyoming_vibevoice.audio import SAMPLE_RATE, to_pcm
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.files.catalogue import read_bundled
from wyoming_vibevoice.files.stock_phrases import probe_text
from wyoming_vibevoice.files.voices import find_voice
from wyoming_vibevoice.settings import Remote, make_settings
from wyoming_vibevoice.speech.estimates import wide_chars
from wyoming_vibevoice.tasks import cancel
from wyoming_vibevoice.text import Piece

PROBES = {probe_text(tag) for tag in (*read_bundled("phrases.toml"), "")}
SECONDS_PER_CHAR = 0.05
CHUNK_S = 0.1
TRICKLE_CHUNK_S = 0.08
_SENTENCE_END = re.compile(r"[.!?](?=\s)")


def tone(seconds, rate=SAMPLE_RATE, hertz=400):
    phase = 2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate
    return (0.25 * np.sin(phase)).astype(np.float32)


def tone_for(text, rate=SAMPLE_RATE, hertz=400):
    """What the fakes say. A Chinese character, or the shortest word, takes three letters' time."""
    chars = len(text.strip()) + 2 * wide_chars(text)
    return tone(SECONDS_PER_CHAR * (chars and max(3, chars)), rate, hertz)


def wav_start(rate=SAMPLE_RATE, width=2, channels=1, length=0xFFFFFFFF, coding=1, extra=b""):
    frame = width * channels
    form = struct.pack("<HHIIHH", coding, channels, rate, rate * frame, frame, 8 * width)
    chunks = b"fmt \x10\0\0\0" + form + extra + b"data" + struct.pack("<I", length)
    return b"RIFF\xff\xff\xff\xffWAVE" + chunks


class ScriptedServer:
    """Use it in `async with`. Runs `script(reader, writer)` for each connection, then closes it."""

    def __init__(self, script, path=None):
        self._script = script
        self._path = path
        self._handlers = set()
        self.port = 0

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        """After `stop`, it comes back at the same address."""
        if self._path:
            self._server = await asyncio.start_unix_server(self._accept, self._path)
            self.uri = f"unix://{self._path}"
        else:
            self._server = await asyncio.start_server(self._accept, "127.0.0.1", self.port)
            self.port = self._server.sockets[0].getsockname()[1]
            self.uri = f"tcp://127.0.0.1:{self.port}"
        return self

    async def stop(self):
        self._server.close()
        await cancel(*self._handlers)

    @property
    def connections(self):
        return len(self._handlers)

    def _accept(self, reader, writer):
        handler = asyncio.create_task(self._handle(reader, writer))
        self._handlers.add(handler)
        handler.add_done_callback(self._handlers.discard)
        handler.add_done_callback(lambda _: writer.close())

    async def _handle(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            await self._script(reader, writer)


async def send(writer, *messages):
    for message in messages:
        await async_write_event(message if isinstance(message, Event) else message.event(), writer)


@dataclass
class Request:
    voice: str | None
    context: dict | None
    streamed: bool
    chunks: list[str] = field(default_factory=list)
    ended: bool = False  # all of its text has come
    changed: asyncio.Event = field(default_factory=asyncio.Event, repr=False)

    @property
    def text(self):
        return "".join(self.chunks)


@dataclass(eq=False, kw_only=True)
class FakeVoice:
    """How both kinds of fake server say a sentence. Its fields may be changed at any time.

    A `fault` is one of these: "zeros" of the right length; "one byte"; "short", which is 0.1 s;
    "static", which is its bytes in the wrong order; "trickle", which is 80 ms every `trickle_s`;
    "error", although it lists its voices.
    The pool's `probes` meet these too, but are not among the `requests`.
    """

    rate: int = SAMPLE_RATE
    hertz: int = 400
    rtf: float = 0.0
    delay_s: float = 0.0  # before each sentence's first audio
    whole: bool = False  # it sends nothing of a sentence until it has made all
    fault: str | None = None
    fault_in: str = ""  # only the sentences that contain this have the fault
    trickle_s: float = 2.0
    error: str = "the voice is broken"
    probes: list = field(default_factory=list)

    def fault_of(self, sentence):
        return self.fault if self.fault_in in sentence else None

    def samples_for(self, sentence):
        return tone_for(sentence, self.rate, self.hertz)

    async def chunks_of(self, sentence):
        """Of 16-bit samples, each when it is due."""
        fault, pcm = self.fault_of(sentence), to_pcm(self.samples_for(sentence))
        faulty = {"zeros": bytes(len(pcm)), "one byte": b"\1", "short": pcm[: self.rate // 10 * 2]}
        pcm = pcm[::-1] if fault == "static" else faulty.get(fault, pcm)
        step = 2 * round((TRICKLE_CHUNK_S if fault == "trickle" else CHUNK_S) * self.rate)
        await asyncio.sleep(self.delay_s + self.whole * self.rtf * len(pcm) / 2 / self.rate)
        for start in range(0, len(pcm), step):
            chunk = pcm[start : start + step]
            await asyncio.sleep(0 if self.whole else self.rtf * len(chunk) / 2 / self.rate)
            yield chunk
            if fault == self.fault == "trickle":
                await asyncio.sleep(self.trickle_s)


@dataclass(eq=False)
class FakeVoiceServer(FakeVoice, ScriptedServer):
    """A Wyoming server that says `tone_for` each sentence.

    The `_after_s` fields count `spoken_s`, the audio of all requests so far; 0 acts before any.
    They spare probes.
    Named "vibevoice", it is taken for one of ours, and reports progress if asked.
    """

    voices: dict = field(default_factory=lambda: {"fake": ["en_US"]})  # names and languages
    program: str = "fake"
    default: str | None = None
    streaming: bool = True
    hang_after_s: float | None = None
    error_after_s: float | None = None
    drop_after_s: float | None = None
    frozen: bool = False  # it takes connections, but reads nothing
    describes: bool = True  # false leaves `describe` unanswered
    progress: bool = True
    faithful: bool = True
    path: str | None = None  # of a unix socket
    spoken_s: float = 0.0
    requests: list[Request] = field(default_factory=list)

    def __post_init__(self):
        ScriptedServer.__init__(self, self._converse, self.path)

    async def _converse(self, reader, writer):
        request = speaking = None
        while self.frozen:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        try:
            while event := await async_read_event(reader):
                if event.type == "describe" and self.describes:
                    await send(writer, self._info())
                elif event.type in ("synthesize", "synthesize-start") and not request:
                    request = self._begin(event)
                    speaking = asyncio.create_task(self._answer(request, writer))
                elif event.type in ("synthesize-chunk", "synthesize-stop"):
                    request.chunks += [event.data["text"]] if event.data else []
                    request.ended = event.type == "synthesize-stop"
                    request.changed.set()
        finally:
            await cancel(speaking)

    def _info(self):
        about = {"attribution": {"name": "", "url": ""}, "installed": True}
        voices = [
            {"name": name, "languages": tags, "description": f"(Default) {name}", **about}
            if name == self.default
            else {"name": name, "languages": tags, **about}
            for name, tags in self.voices.items()
        ]
        program = {"name": self.program, "voices": voices, **about}
        return Event("info", {"tts": [program | {"supports_synthesize_streaming": self.streaming}]})

    def _begin(self, event):
        streamed = event.type == "synthesize-start"
        request = Request(
            event.data.get("voice", {}).get("name"), event.data.get("context"), streamed
        )
        if not streamed:
            request.chunks, request.ended = [event.data["text"]], True
        self.requests.append(request)
        return request

    async def _answer(self, request, writer):
        try:
            await send(writer, AudioStart(self.rate, 2, 1))
            async for sentence, chars in _sentences(request):
                if sentence in PROBES:
                    self.requests[:] = [other for other in self.requests if other is not request]
                    self.probes.append(request)
                await self._say(sentence, writer)
                if self.progress and (request.context or {}).get("progress"):
                    report = {"chars": chars, "faithful": self.faithful}
                    await send(writer, Event("synthesize-progress", report))
            await send(writer, AudioStop(), *[SynthesizeStopped()] * request.streamed)
        except ConnectionError:
            writer.close()

    async def _say(self, sentence, writer):
        async with aclosing(self.chunks_of(sentence)) as chunks:
            async for chunk in chunks:
                await self._misbehave(sentence, writer)
                self.spoken_s += 0 if sentence in PROBES else len(chunk) / 2 / self.rate
                await send(writer, AudioChunk(self.rate, 2, 1, chunk))

    async def _misbehave(self, sentence, writer):
        def due(after_s):
            reached = after_s is not None and self.spoken_s >= after_s - 1e-6
            return reached and sentence not in PROBES

        while due(self.hang_after_s):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if errs := due(self.error_after_s) or self.fault_of(sentence) == "error":
            await send(writer, Error(self.error))
        if errs or due(self.drop_after_s):
            raise ConnectionError


async def _sentences(request):
    """Each as soon as it is whole, with where it ends in the text."""
    done = 0
    while not request.ended or request.text[done:].strip():
        if (stop := _SENTENCE_END.search(request.text, done)) or request.ended:
            start, done = done, stop.end() if stop else len(request.text)
            yield request.text[start:done], done
        else:
            request.changed.clear()
            await request.changed.wait()


class FakeOpenAiServer(FakeVoice):
    """Use it in `async with`. `routes` has the JSON, or the handler, for each path."""

    def __init__(self, routes=None, **voice):
        super().__init__(**voice)
        self.routes = {"/v1/audio/speech": self._speak} | (routes or {})
        self.seen = []  # every HTTP request
        self.requests = []  # the JSON of those that ask for speech

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.uri = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.seen.append(request)
        if request.method == "POST":
            body = await request.json()
            text = body.get("input") or body.get("text")
            (self.probes if text in PROBES else self.requests).append(body)
        if (route := self.routes.get(request.path)) is None:
            return web.json_response({"detail": "Not Found"}, status=404)
        return await route(request) if callable(route) else web.json_response(route)

    async def _speak(self, request):
        sentence = (await request.json())["input"]
        if self.fault_of(sentence) == "error":
            return web.json_response({"detail": self.error}, status=500)
        response = web.StreamResponse(headers={"Content-Type": "audio/wav"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(wav_start(self.rate))
            async with aclosing(self.chunks_of(sentence)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk[:1])  # a network cuts anywhere
                    await response.write(chunk[1:])
        return response


def profile(name, **fields):
    usual = {"language": "en", "voice_type": "cloned", "default_engine": None, "sample_count": 1}
    return {"id": f"id-{name}", "name": name, **usual, **fields}


class FakeVoicebox(FakeOpenAiServer):
    def __init__(self, profiles=None, downloaded=(), **voice):
        super().__init__(**voice)
        models = [{"model_name": name, "downloaded": True} for name in downloaded]
        self.routes = {
            "/profiles": [profile("Ada")] if profiles is None else profiles,
            "/models/status": {"models": models},
            "/generate/stream": self._speak,
        }
        self.at_once = self.most_at_once = 0

    async def _speak(self, request):
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        pcm = b"".join([chunk async for chunk in self.chunks_of((await request.json())["text"])])
        self.at_once -= 1
        return web.Response(body=wav_start(length=len(pcm)) + pcm, content_type="audio/wav")


def pieces_of(text):
    return [Piece(word, word[-1] in ".!?") for word in re.findall(r"\s*\S+", text)]


async def written(*parts):
    """The pieces of each string. At an `asyncio.Event` it waits, and an exception it raises."""
    for part in parts:
        if isinstance(part, asyncio.Event):
            await part.wait()
        elif isinstance(part, Exception):
            raise part
        else:
            for piece in pieces_of(part):
                yield piece


async def loaded(url, name="box", instance=None, listing_s=10, **values):
    engine = remote_engine(Remote(name, url, **values), None, instance, listing_s)
    await engine.load()
    return engine


def speech(engine, *parts, voice=None, **asked):
    chosen = find_voice(engine.voices(), voice or engine.default_voice)
    request = SpeechRequest.of(make_settings({}), **asked)
    return aclosing(engine.speak(written(*parts), chosen, request, Listener()))


class Heard(list):
    """An engine's outputs. It keeps them when `listen` fails."""

    async def listen(self, engine, *parts, **options):
        async with speech(engine, *parts, **options) as outputs:
            async for output in outputs:
                self.append(output)
        return self

    @property
    def samples(self):
        parts = [part for part in self if not isinstance(part, Boundary)]
        return np.concatenate([tone(0), *parts])

    @property
    def boundaries(self):
        return [part for part in self if isinstance(part, Boundary)]

    @property
    def marks(self):
        """Each boundary's characters, and the seconds of audio before it."""
        return [
            (part.chars, round(len(Heard(self[:at]).samples) / SAMPLE_RATE, 3))
            for at, part in enumerate(self)
            if isinstance(part, Boundary)
        ]
