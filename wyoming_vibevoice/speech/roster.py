"""Brings the engines up, keeps trying when that fails, and knows which of them can speak now."""

import asyncio
import logging
import time
from collections.abc import Callable

from wyoming_vibevoice.engines import Engine, ListenerState, Take
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import (
    DownloadError,
    RemoteError,
    SpeechError,
    UnavailableError,
    VoiceError,
    explain,
)
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.stock_phrases import apology
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.settings.source import FILE_NAME
from wyoming_vibevoice.speech.casting import Casting, Wish
from wyoming_vibevoice.speech.fit import Fit
from wyoming_vibevoice.speech.member import Member, State
from wyoming_vibevoice.speech.news import News, summary
from wyoming_vibevoice.speech.order import sampling_of
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.speedometer import Speedometer
from wyoming_vibevoice.tasks import Change, cancel

_LOGGER = logging.getLogger(__name__)

FIRST_RETRY_S = 10.0  # after a failed start; doubles each time
LAST_RETRY_S = 900.0
FIRST_REMOTE_RETRY_S = 1.0
HEALTH_CHECK_S = 15.0  # of a remote engine, and the longest between tries of one

_LOCAL: dict[str, Callable[[Settings, Catalogue], Engine]] = {
    VibeVoiceEngine.name: VibeVoiceEngine,
    PiperEngine.name: PiperEngine,
}


class Roster:
    """A local engine starts only once those before it cannot speak, or a reply needs it."""

    def __init__(self, catalogue: Catalogue, casting: Casting, *, live: bool) -> None:
        """Without `live` listeners, speed does not matter and is not measured."""
        self.members: list[Member] = []  # in their order of preference
        self.changed = Change()
        self.unloaded_at = 0.0
        self._catalogue, self._casting, self._live = catalogue, casting, live
        self._fit = Fit(catalogue)
        self._retired: dict[Member, asyncio.Task[None]] = {}
        self._started = False
        self._stays = False  # the server goes on, even if every engine fails
        self._news = News()

    def configure(self, settings: Settings) -> None:
        """An engine that is no longer wanted finishes its replies first."""
        remotes = {remote.name: remote for remote in settings.remotes}
        known = {(member.engine.name, member.remote): member for member in self.members}
        self.members = []
        for name in settings.engine_order:
            remote = remotes.get(name)
            if not (member := known.pop((name, remote), None)):
                engine = (
                    remote_engine(remote, settings.data_dir)
                    if remote
                    else _LOCAL[name](settings, self._catalogue)
                )
                member = Member(engine, settings, remote)
            member.settings = settings
            member.judge_speed()
            member.turns.admit()
            self.members.append(member)
        for member in known.values():
            self._retired[member] = asyncio.create_task(self._retire(member))
        self._casting.engines = [member.engine for member in self.members]
        self._casting.default = settings.voice
        self._review()

    def start(self) -> None:
        self._started = True
        self._review()

    async def close(self) -> None:
        self._started = False
        members = [*self.members, *self._retired]
        await cancel(*self._retired.values(), *(member.task for member in members))
        for member in members:
            await member.engine.close()

    @property
    def speaking(self) -> Engine | None:
        """The engine that would speak a reply that any of them could."""
        able = [m for m in self.members if m.state in ("ready", "asleep", "waking")]
        return min(able, key=lambda member: member.too_slow).engine if able else None

    def member(self, voice: Voice) -> Member | None:
        return next((m for m in self.members if m.engine.name == voice.engine), None)

    async def wait_for_engine(self) -> Engine:
        await self.changed.until(lambda: self.speaking or all(m.down for m in self.members))
        if not (engine := self.speaking):
            raise UnavailableError(str(self))
        return engine

    async def wait_for_voices(self, timeout_s: float) -> None:
        """Until each remote engine has answered once, or has failed to."""
        await self.changed.until(
            lambda: (
                not any(m.remote and m.state == "loading" and not m.listed for m in self.members)
            ),
            timeout_s,
        )

    async def wait_until_hopeless(self) -> None:
        """Never, once settings have been saved: one may be the cause, and the page can mend it."""
        await self.changed.until(lambda: self._hopeless)
        if await asyncio.to_thread((self.members[0].settings.data_dir / FILE_NAME).exists):
            self._stays = True
            self._review()
            await asyncio.Future()

    @property
    def _hopeless(self) -> bool:
        """Nothing has ever been able to speak, and waiting is unlikely to change that."""
        return not self._stays and all(m.state == "failed" for m in self.members)

    def wake(self, member: Member) -> None:
        if self._started and member in self.members and member.state in ("standby", "asleep"):
            member.state = "loading" if member.state == "standby" else "waking"
            member.task = asyncio.create_task(self._tend(member, member.task))

    def put_to_sleep(self, member: Member) -> None:
        member.task = asyncio.create_task(self._fall_asleep(member, member.task))
        self._set(member, "asleep")

    async def unload(self, member: Member) -> None:
        await member.engine.unload()
        self.unloaded_at = member.unloaded_at = time.monotonic()

    def release(self, member: Member) -> None:
        """A reply that had counted itself among the engine's users is done with it."""
        member.users -= 1
        member.used_at = time.monotonic()
        self.judge_speed(member)
        self.changed.announce()

    def judge_speed(self, member: Member) -> None:
        if member.judge_speed():
            self._review()

    def adjust_precision(self, member: Member) -> bool:
        """Of an engine that nobody is using. Whether it is now being reloaded in another."""
        settings, precision = member.settings, member.precision
        if not (precision and self._live and settings.pacing):
            return False
        if member.short_of_memory and member.engine.reduced:
            return False
        if precision.reconsider(
            member.factor_alone, settings.sound.speed, too_slow=member.too_slow
        ):
            self._reload(member)
        return precision.changing

    async def measure(self, member: Member) -> None:
        voice = await self._load_a_voice(member)
        if self._live and member.settings.pacing and not member.engine.instant:
            text = await asyncio.to_thread(lambda: apology(voice.languages[0]) or apology("en"))
            take = Take(0, sampling_of(member.settings))
            listener = ListenerState(Priority.BACKGROUND, fresh=True)
            pieces = Script.of(text or "").read(0)
            outputs = member.engine.speak(pieces, voice, take, listener)
            await member.speedometer.time_alone(outputs)
            _LOGGER.debug("%s: real-time factor %.2f", member.engine.title, member.factor_alone)

    def __str__(self) -> str:
        return summary(self.members)

    async def _tend(self, member: Member, before: asyncio.Task[None] | None) -> None:
        if before:
            await before
        first_s, last_s = (
            (FIRST_REMOTE_RETRY_S, HEALTH_CHECK_S)
            if member.remote
            else (FIRST_RETRY_S, LAST_RETRY_S)
        )
        delay_s = first_s
        while True:
            await self._try(member)
            if member.down:
                await asyncio.sleep(delay_s)
                delay_s = min(2 * delay_s, last_s)
            elif member.remote:
                await asyncio.sleep(HEALTH_CHECK_S)
                # Replies are a better check, and some servers answer nothing while they work.
                await self.changed.until(lambda: not member.users)
                delay_s = first_s
            else:
                return await member.engine.stock_up()

    async def _try(self, member: Member) -> None:
        def report(done: str, share: float | None) -> None:
            if done or not member.down:  # a further try is no news until bytes arrive
                member.progress = share
                self._set(member, "downloading", done)

        precision = member.precision
        try:
            if precision and (why_int4 := await self._fit.check(member.settings)):
                precision.keep_to_int4(why_int4)
            await member.engine.download(report)
            if member.state == "downloading":
                self._set(member, "loading")
            await member.engine.load()
            member.listed = True
            self.changed.announce()
            if precision and precision.changing:
                member.speedometer = Speedometer()
            if member.state not in ("ready", "waking"):
                await self.measure(member)
        except Exception as error:
            _LOGGER.debug("%s did not start", member.engine.title, exc_info=True)
            if precision and precision.changing:
                precision.undo(error)
                return self._reload(member)
            passing = member.remote or isinstance(error, DownloadError)
            # No reply's text was sent, so a remote's own words may be shown.
            cause = error.cause if isinstance(error, RemoteError) else explain(error)
            self._set(member, "retrying" if passing else "failed", cause)
        else:
            if precision and precision.changing:  # the old verdict held only until now
                precision.changing = member.too_slow = False
            if member.state != "ready":
                member.used_at = time.monotonic()
                member.judge_speed()
                if not (member.too_slow and self.adjust_precision(member)):
                    self._set(member, "ready")

    def _reload(self, member: Member) -> None:
        """It unloads first, so memory never holds two copies."""
        unloading = asyncio.create_task(self._fall_asleep(member, member.task))
        member.task = asyncio.create_task(self._tend(member, unloading))
        self._set(member, "loading", "in int4" if member.engine.reduced else "in int8")

    async def _load_a_voice(self, member: Member) -> Voice:
        """The one that most requests will want of it, or the closest that loads."""
        voices = await self._casting.all_voices()
        own = [voice for voice in voices if voice.engine == member.engine.name]
        usual = self._casting.choose(Wish(), voices)
        failures: list[SpeechError] = []
        for voice in self._casting.choose(Wish(usual.name, usual.language), own).voices:
            try:
                await member.engine.prepare(voice)
            except (VoiceError, DownloadError) as error:
                failures.append(error)
            else:
                if failures:
                    self._casting.warn_once(f"Speaking with {voice.name}: {failures[0]}")
                return voice
        raise (
            failures[0]
            if failures
            else VoiceError(f"there are no {member.engine.title} voice files")
        )

    async def _fall_asleep(self, member: Member, before: asyncio.Task[None] | None) -> None:
        await cancel(before)
        await self.unload(member)

    async def _retire(self, member: Member) -> None:
        await self.changed.until(lambda: not member.users)
        self._set(member, "failed", "it is no longer among the engines")  # for those who wait
        await cancel(member.task)
        await self.unload(member)
        await member.engine.close()
        del self._retired[member]

    def _set(self, member: Member, state: State, detail: str = "") -> None:
        member.state, member.detail = state, detail
        self._stays |= state == "ready"
        self._review()

    def _review(self) -> None:
        needed, after_remote = True, False
        for member in self.members:
            # Behind another machine, which may vanish in mid-word, the quick engine stands ready.
            spare = after_remote and member.engine.instant
            if member.state == "standby" and (needed or spare or member.remote):
                self.wake(member)
            needed &= member.down or member.state == "downloading" or member.too_slow
            after_remote |= bool(member.remote)
        if not self._hopeless:  # which whoever waits for an engine reports
            self._news.tell(self.members, self.speaking)
        self.changed.announce()
