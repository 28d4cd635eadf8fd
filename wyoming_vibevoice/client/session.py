"""Sorts a session's messages to its replies, and pairs requests with their answers."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from wyoming_vibevoice.client.change import Change
from wyoming_vibevoice.client.inbox import Inbox
from wyoming_vibevoice.client.link import Link
from wyoming_vibevoice.client.values import Done, Message, SpeechError, error_of, event_of

MAX_REPLIES = 8  # fewer than the server lets wait


@dataclass
class _Question:
    """An `init` that awaits its answer."""

    count: int  # of the messages sent up to it
    inbox: Inbox | None  # of the reply that it prepares; without one, it follows an update
    answer: asyncio.Future[SpeechError | None] = field(default_factory=asyncio.Future)


class Session:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.inboxes: dict[str, Inbox] = {}  # of the replies that the server has yet to end
        self.failure: SpeechError | None = None
        self._speaking: Inbox | None = None
        self._prepared: Inbox | None = None
        self._questions: deque[_Question] = deque()
        self._set: set[str] = set()  # the parameters that may have a value
        self._changed = Change()
        self._task = asyncio.create_task(self._run())

    async def close(self, reason: SpeechError) -> None:
        if not self.failure:
            self._fail(reason)
            self._task.cancel()
        await asyncio.wait([self._task])
        await self.link.close()

    async def prepare(self, inbox: Inbox, options: Message) -> SpeechError | None:
        """Sets exactly these parameters for the next reply, or gives the reason why not."""
        await self._changed.until(lambda: len(self.inboxes) < MAX_REPLIES)
        if self.failure:
            return self.failure
        question = self._ask(dict.fromkeys(self._set) | options, inbox)
        self._set |= options.keys()
        return await asyncio.shield(question.answer)

    def update(self, name: str, value: float) -> None:
        if not self.failure:
            self.link.send({"action": f"update_{name}", "value": value})
            self._set.add(name)
            # Only a refusal answers an update, and it must not be taken for the next reply's.
            self._ask({}, None)

    def _ask(self, parameters: Message, inbox: Inbox | None) -> _Question:
        self._questions.append(_Question(self.link.send({"action": "init", **parameters}), inbox))
        return self._questions[-1]

    async def _run(self) -> None:
        try:
            await self.link.run(self._deliver, lambda: bool(self.inboxes))
        except SpeechError as error:
            self._fail(error)
        except Exception as error:
            self._fail(SpeechError(f"the server's answer makes no sense: {error!r}", "failed"))
        await self.link.close()

    def _fail(self, error: SpeechError) -> None:
        self.failure = error
        while self.inboxes:
            self.inboxes.popitem()[1].finish(error)
        while self._questions:
            self._questions.popleft().answer.set_result(error)
        self._changed.announce()

    async def _deliver(self, message: Message | bytes) -> None:
        if isinstance(message, bytes):
            if self._speaking and message:
                await self._speaking.put(message)
        elif message.get("id") is None:
            self._answer(message)
        else:
            inbox = self.inboxes.get(message["id"])
            if message["type"] == "started":
                self._speaking = inbox
            if inbox:
                await self._tell(inbox, message)

    async def _tell(self, inbox: Inbox, message: Message) -> None:
        event = error_of(message) if message["type"] == "error" else event_of(message)
        if isinstance(event, SpeechError) and not message["fatal"]:
            inbox.warnings.append(event)
        elif isinstance(event, Done | SpeechError):
            self.inboxes.pop(message["id"]).finish(event)
            self._changed.announce()
        elif event:
            await inbox.put(event)

    def _answer(self, message: Message) -> None:
        error = error_of(message) if message["type"] == "error" else None
        if error and error.code == "bad-voice":  # it follows the `ready` that took the voice
            if self._prepared:
                self._prepared.warnings.append(error)
        elif error and not (self._questions and self._questions[0].inbox):
            for inbox in self.inboxes.values():
                inbox.warnings.append(error)
        elif self._questions and (error or message["type"] == "ready"):
            question = self._questions.popleft()
            self._prepared = question.inbox
            self.link.confirm(question.count)
            question.answer.set_result(error)
