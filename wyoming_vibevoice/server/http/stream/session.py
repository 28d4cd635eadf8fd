"""What a client's messages mean: its replies, one after another. It may outlive a socket."""

import asyncio
import time
from collections import deque
from dataclasses import asdict

import voluptuous as vol

from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.encoders import preload
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.errors import (
    LimitError,
    RequestError,
    ShutdownError,
    SpeechError,
    VoiceError,
)
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.server.http.errors import Failure
from wyoming_vibevoice.server.http.routes import BadParameter, Values, checked, json_object
from wyoming_vibevoice.server.http.stream.delivery import Delivery
from wyoming_vibevoice.server.http.stream.microphone import Microphone
from wyoming_vibevoice.server.http.stream.outbox import Outbox
from wyoming_vibevoice.server.http.stream.parameters import Parameters
from wyoming_vibevoice.settings.checks import one_of
from wyoming_vibevoice.tasks import Change, cancel, first_of, spawn

MAX_WAITING_REPLIES = 16
EXPECTED_S = 15.0  # how long after an `init` a hand-over waits for the reply that it prepared

_UPDATES = [f"update_{name}" for name in ("cfg", "steps", "speed", "bitrate")]
_ACTIONS = ["init", "text", "flush", "end", "interrupt", *_UPDATES]
_ACTION = vol.Schema({vol.Required("action"): one_of(*_ACTIONS)}, extra=vol.ALLOW_EXTRA)
_ID = vol.Any(vol.Match(r"[\w.:-]{1,64}\Z"), None, msg="must be up to 64 letters, digits and _.:-")
_TEXT = vol.Schema({vol.Required("text"): vol.All(str, msg="must be text"), "id": _ID})
_WHICH = vol.Schema({"id": _ID})
_VALUE = vol.Schema({vol.Required("value"): object})


class Session:
    def __init__(self, context: Context, id: str, *, numbered: bool) -> None:
        self.id = id
        self.outbox = Outbox(context.limits, numbered=numbered)
        self.received = 0  # JSON messages
        self.failure: Failure | None = None  # of its one reply, if it has only one
        self._context, self._service = context, context.service
        self._parameters = Parameters()
        self._one_text = False
        self._microphone: Microphone | None = None
        self._replies: deque[Delivery] = deque()  # the first is being spoken
        self._speaking: asyncio.Task[None] | None = None
        self._handling: asyncio.Task[None] | None = None
        self._count = 0
        self._writing: Delivery | None = None  # whose text is open, even if it has been stopped
        self._silence: asyncio.TimerHandle | None = None
        self._abandoned = False  # its client has interrupted that one
        self._expected_until = 0.0
        self._dismissed = False  # an `init` went unanswered, so the client will ask elsewhere
        self._changed = Change()

    def speak_only(self, text: str) -> None:
        self._one_text = True
        self.outbox.demo_log("backend_request_received", text_length=len(text))
        self._write(text, None)
        self._end_text()

    async def close(self, failure: Failure | None = None) -> None:
        """A `failure` is told for each reply, and then for the socket."""
        await cancel(self._handling)
        self._end_text()
        await cancel(self._speaking)
        if failure:
            for id in [*({"id": reply.id} for reply in self._replies), {}]:
                self.outbox.event("error", {**id, **failure.fields(), "fatal": True})
        self._replies.clear()

    async def finished(self) -> None:
        """Its one text has been spoken; or the server is stopping, and nothing is left to say."""
        if not self._one_text:
            await first_of(self._context.draining.wait(), self._handed_over())
        await self._changed.until(lambda: not self._replies)
        if not self._one_text:
            raise ShutdownError

    async def _handed_over(self) -> None:
        await self._context.handing_over.wait()
        while self._replies or self._expected_s:
            await self._changed.until(lambda: not self._replies)
            await self._changed.until(lambda: not self._expected_s, self._expected_s)
        self._dismissed = True

    @property
    def _expected_s(self) -> float:
        return max(0.0, self._expected_until - time.monotonic())

    async def handle(self, message: str | bytes) -> None:
        """It is acted on in full even if its socket breaks meanwhile, as it counts as received."""
        if self._handling:
            await asyncio.wait([self._handling])
        self.received += isinstance(message, str)
        self._handling = spawn(self._handle(message))
        await asyncio.shield(self._handling)
        self._handling = None

    async def _handle(self, message: str | bytes) -> None:
        try:
            if isinstance(message, bytes):
                await self._hear(message)
            else:
                await self._act(json_object(message))
        except SpeechError as error:
            self.warn(error, received=self.received if isinstance(message, str) else None)

    def warn(self, error: SpeechError, received: int | None = None) -> None:
        param = error.name if isinstance(error, BadParameter) else None
        about = {"fatal": False, "param": param, "received": received}
        self.outbox.event("error", {**Failure.of(error).fields(), **about})

    async def _act(self, message: Values) -> None:
        checked(_ACTION, message)
        action = message.pop("action")
        if action == "interrupt":
            await self._interrupt(checked(_WHICH, message).get("id"), "client")
        elif action in _UPDATES:
            await self._update(action.removeprefix("update_"), checked(_VALUE, message)["value"])
        elif self._one_text:
            raise BadParameter(
                "action", f"cannot be {action} on a socket that was opened with text"
            )
        elif action == "init":
            self._dismissed |= self._context.handing_over.is_set() and not self._expected_s
            if not self._dismissed:
                await self.init(message)
        elif action == "text":
            self._write(checked(_TEXT, message)["text"], message.get("id"))
        else:
            self._flush_or_end(action, checked(_WHICH, message).get("id"))

    def _flush_or_end(self, action: str, id: str | None) -> None:
        if action == "end" and not self._writing:
            self._write("", id)  # an LLM that wrote nothing still gets its `done`
        if self._writing and id in (None, self._writing.id):
            if action == "flush":
                self._writing.feed.flush()
            else:
                self._end_text()

    async def init(self, values: Values) -> None:
        new = self._parameters.changed(values, self._service.settings)
        self._expected_until = time.monotonic() + EXPECTED_S
        await self._get_ready_for(new)
        self._parameters = new
        self.outbox.event("ready", {"session": self.id, "parameters": asdict(new)})
        if values.get("voice") and (name := self._service.settings.real_voice(new.voice)):
            await self._service.pool.wait_for_voices()
            resolver = self._service.resolver
            if not resolver.find(await resolver.voices(), name):
                unknown = VoiceError(f"voice {name!r} is unknown, so the closest speaks")
                self.warn(unknown)

    async def _update(self, name: str, value: object) -> None:
        if value in (None, ""):
            raise BadParameter("value", "is missing")
        new = self._parameters.changed({name: value}, self._service.settings)
        await self._get_ready_for(new)
        for reply in self._replies:
            reply.update(name, new)
        self._parameters = new

    async def _get_ready_for(self, new: Parameters) -> None:
        """Optional packages take long to import, and may be missing."""
        old = self._parameters
        if new.format != old.format:
            await asyncio.to_thread(preload, new.format)
        if new.speed not in (old.speed, 1):
            await asyncio.to_thread(Chain, new.sound(self._service.settings))
        if not new.barge_in:
            self._microphone = None
        elif not self._microphone or self._microphone.rate != new.mic_rate:
            self._microphone = await asyncio.to_thread(Microphone, new.mic_rate)

    def _write(self, text: str, id: str | None) -> None:
        if self._writing and id != self._writing.id and (id or self._abandoned):
            self._end_text()
        if self._dismissed and not self._writing:
            return
        reply = self._writing = self._writing or self._begin(id)
        self._expect_text(reply)
        if reply in self._replies and not reply.feed.ended:
            try:
                reply.feed.write(text)
            except LimitError as error:
                reply.feed.end(error)

    def _begin(self, id: str | None) -> Delivery:
        self._count += 1
        self._expected_until = 0.0
        reply = Delivery(self._service, self.outbox, self._parameters, self._count, id)
        if self._context.draining.is_set():
            self._fail(reply, ShutdownError())
        elif len(self._replies) > MAX_WAITING_REPLIES:
            self._fail(reply, LimitError(f"{MAX_WAITING_REPLIES} replies are waiting already"))
        else:
            self._replies.append(reply)
            self._speak_the_next()
        return reply

    def _end_text(self) -> None:
        if self._writing and not self._writing.feed.ended:
            self._writing.feed.end()
        self._writing, self._abandoned = None, False
        self._expect_text(None)

    def _expect_text(self, reply: Delivery | None) -> None:
        if self._silence:
            self._silence.cancel()
        if reply:
            wait_s = self._context.limits.silence_s
            error = LimitError(f"no text came for {wait_s:g} s in mid-reply")
            self._silence = asyncio.get_running_loop().call_later(wait_s, reply.feed.end, error)

    def _speak_the_next(self) -> None:
        if self._replies and not self._speaking:
            self._speaking = asyncio.create_task(self._speak(self._replies[0]))
        self._changed.announce()

    async def _speak(self, reply: Delivery) -> None:
        try:
            await reply.speak()
        except Exception as error:
            self._fail(reply, error)
        else:
            reply.tell_done()
        self._replies.remove(reply)
        self._speaking = None
        self._speak_the_next()

    def _fail(self, reply: Delivery, error: Exception) -> None:
        failure = Failure.of(error)
        self.failure = failure if self._one_text else None
        event = "backend_busy" if failure.retry_after_s else "generation_error"
        self.outbox.demo_log(event, message=failure.error)
        reply.tell("error", **failure.fields(), fatal=True)

    async def _interrupt(self, id: str | None, by: str) -> None:
        stopped = [reply for reply in self._replies if id in (None, reply.id)]
        if by == "client" and self._writing and id in (None, self._writing.id):
            self._abandoned = True
        speaking = self._speaking if stopped and stopped[0] is self._replies[0] else None
        await cancel(speaking)
        for reply in stopped:
            self._replies.remove(reply)
            reply.tell_done(by)
        if speaking:
            self._speaking = None
        if speaking or not id:
            self.outbox.playback = Playback()  # the client drops what it holds
        self._speak_the_next()

    async def _hear(self, pcm: bytes) -> None:
        if not self._microphone:
            raise RequestError("a binary message is microphone audio, which needs barge_in=true")
        if await self._microphone.hears_speech(pcm):
            begun = self._replies and self._replies[0].started
            if begun or time.monotonic() < self.outbox.playback.dry_at:
                self.outbox.event("barge-in", {})
                await self._interrupt(None, "barge-in")
