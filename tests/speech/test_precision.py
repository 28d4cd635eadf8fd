"""`auto` between int8 and int4. The tiny model really loads, and its speed is set."""

import asyncio
import threading
import weakref
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

import pytest

from tests.support import local_settings, spoken, until, who_speaks
from wyoming_vibevoice.engines import precision, vibevoice
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases.takes import Takes
from wyoming_vibevoice.speech.pool import memory
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.supervisor import Supervisor
from wyoming_vibevoice.speech.service import SpeechService

ADA = "en-Ada_woman"


@dataclass
class Machine:
    factors: dict = field(default_factory=lambda: {"int8": 2.0, "int4": 1.6})
    loads: list = field(default_factory=list)
    broken: str | None = None
    may_load: threading.Event = field(default_factory=threading.Event)
    checks: int = 0  # by upkeep

    def time(self, state, **factors):
        """As a long reply would."""
        self.factors |= factors
        state.rtf.record(1, 1e6 * self.factors[self.loads[-1]], 1e6, 0)

    async def idle(self):
        enough = self.checks + 3
        await until(lambda: self.checks >= enough)


@pytest.fixture
def machine(monkeypatch):
    machine, models, measure = Machine(), weakref.WeakSet(), Supervisor.measure

    def load(folder, settings, **more):
        assert not models, "two copies in memory"
        machine.loads.append(more["opened"].backend.precision)
        assert machine.may_load.wait(60)
        if machine.loads[-1] == machine.broken:
            raise ModelError("it broke")
        models.add(model := LoadedModel(folder, settings, **more))
        return model

    async def measured(supervisor, state):
        await measure(supervisor, state)
        if not state.remote:
            machine.time(state)

    def available_bytes():
        machine.checks += 1
        return 8e9

    monkeypatch.setattr(vibevoice, "LoadedModel", load)
    monkeypatch.setattr(Supervisor, "measure", measured)
    monkeypatch.setattr(memory, "available_bytes", available_bytes)
    machine.may_load.set()
    yield machine
    machine.may_load.set()


@pytest.fixture
def begin(machine, start, fake, tiny):
    async def begin(**more):
        values = {"model": tiny, "engine": "vibevoice,r0", "pacing": True, "render_ahead": False}
        service = await start(
            await fake(), pool_limits=PoolLimits(memory_check_s=0.01, quiet_s=0.01), **values | more
        )
        return service, service.pool.states[0]

    return begin


@pytest.fixture
def days_pass(monkeypatch):
    """One at each look that `AutoPrecision` takes at the clock."""
    monkeypatch.setattr(precision, "time", SimpleNamespace(monotonic=count(step=86_400).__next__))


async def loaded(machine, state, *loads):
    await until(lambda: len(machine.loads) >= len(loads) and state.phase == "ready")
    await machine.idle()
    assert (machine.loads, state.engine.model.precision) == (list(loads), loads[-1])


@pytest.mark.parametrize(
    ("int8", "int4", "values", "loads", "voice"),
    [
        (1.6, 1.3, {}, ["int8"], ADA),
        (2.0, 1.6, {}, ["int8", "int4"], ADA),
        (2.2, 1.9, {}, ["int8", "int4"], "fake"),
        (2.5, 2.2, {}, ["int8"], "fake"),
        (2.0, 1.6, {"precision": "int8"}, ["int8"], "fake"),
        (2.0, 1.6, {"pacing": False}, ["int8"], ADA),
        (0.5, 0.4, {"precision": "int4"}, ["int4"], ADA),
    ],
)
async def test_int4_is_tried_only_where_it_may_save_the_voice(
    machine, begin, int8, int4, values, loads, voice
):
    machine.factors = {"int8": int8, "int4": int4}
    service, state = await begin(**values)
    await loaded(machine, state, *loads)
    assert await who_speaks(service) == voice
    assert ("setting precision to auto" in str(state)) == (values.get("precision") == "int8")


async def test_a_single_command_never_changes_precision(machine, tiny, tmp_path):
    settings = local_settings(tmp_path, model=tiny, engine="vibevoice", pacing=True)
    async with SpeechService(settings, serving=False) as service:
        await spoken(service, "Hello there.")
        machine.time(state := service.pool.states[0])
        service.pool.judge_speed(state)
        assert state.too_slow and not service.pool.supervisor.adjust_precision(state)
        assert machine.loads == ["int8"]


async def test_a_reply_ends_first_and_the_next_engine_speaks_during_the_change(
    machine, begin, caplog
):
    machine.factors["int8"] = 0.5
    service, state = await begin()
    reply = service.reply(feed := TextFeed(), SpeechRequest.of(service.settings))
    feed.write("The front door is locked. And the ")
    heard = asyncio.create_task(_hear(reply))
    await until(lambda: state.users)
    machine.time(state, int8=2.0)
    service.pool.judge_speed(state)
    await machine.idle()
    assert machine.loads == ["int8"]

    machine.may_load.clear()
    feed.write("lights are off.")
    feed.end()
    assert (await heard).voice == ADA
    await until(lambda: machine.loads == ["int8", "int4"])
    assert await who_speaks(service) == "fake"
    machine.may_load.set()
    await loaded(machine, state, "int8", "int4")
    assert await who_speaks(service) == ADA
    why = "int8 was too slow: it took 2.00 s for each second of speech"
    assert state.engine.precision_reason == f"It uses the precision int4 because {why}."
    assert caplog.text.count(why) == 1


async def test_with_no_other_engine_a_reply_waits_for_the_change(machine, begin):
    machine.factors["int8"] = 0.5
    service, state = await begin(engine="vibevoice")
    machine.may_load.clear()
    machine.time(state, int8=2.0)
    service.pool.judge_speed(state)
    await until(lambda: machine.loads == ["int8", "int4"])
    voice = asyncio.create_task(who_speaks(service))
    await until(lambda: service.replies)
    machine.may_load.set()
    assert await voice == ADA


@pytest.mark.slow
async def test_it_goes_back_after_a_busy_moment_but_not_on_a_slow_machine(
    machine, begin, days_pass
):
    machine.factors = {"int8": 1.75, "int4": 1.35}
    _, state = await begin()
    await loaded(machine, state, "int8", "int4")
    # Replies take fewer steps than a trial and decode frames together, so they are quicker.
    state.rtf.record(1, 0.9e6, 1e6, 0)
    await until(lambda: state.factor_alone > 1.3)
    await loaded(machine, state, "int8", "int4")
    machine.time(state, int8=0.6, int4=0.5)
    await loaded(machine, state, "int8", "int4", "int8")
    assert "the usual choice" in state.engine.precision_reason


@pytest.mark.slow
async def test_a_machine_whose_speed_swings_changes_ever_more_rarely(machine, begin, monkeypatch):
    class clock:
        now = 0.0
        monotonic = classmethod(lambda cls: cls.now)

    monkeypatch.setattr(precision, "time", clock)
    machine.factors = {"int8": 2.0, "int4": 0.5}
    _, state = await begin()
    for waits, rounds in ((0.9, 1), (1, 2), (2.9, 2), (3, 3)):
        clock.now = waits * precision.FIRST_WAIT_S
        await loaded(machine, state, *["int8", "int4"] * rounds)


async def test_sleep_keeps_the_choice(machine, begin):
    service, state = await begin()
    service.pool.supervisor.put_to_sleep(state)
    assert await who_speaks(service) == ADA
    await loaded(machine, state, "int8", "int4", "int4")


async def test_int8_comes_back_if_int4_does_not_load(machine, begin, caplog):
    machine.broken = "int4"
    service, state = await begin(engine="vibevoice")
    await loaded(machine, state, "int8", "int4", "int8")
    assert state.too_slow and await who_speaks(service) == ADA
    assert "VibeVoice keeps the precision int8, as int4 failed: it broke" in caplog.text


@pytest.mark.slow
async def test_int8_takes_play_in_int4_and_int4_takes_do_not_outlast_it(machine, begin, days_pass):
    machine.factors["int8"] = 0.5
    service, state = await begin(cache=True, steps=4)
    old, new, made = "The door is locked.", "The lights are off.", "The oven is hot."

    async def sources(*texts):
        reports = [
            await _hear(service.reply(TextFeed.whole(text), SpeechRequest.of(service.settings)))
            for text in texts
        ]
        await until(lambda: not service.syntheses)
        return [report.source for report in reports]

    async def takes(text):
        return await Takes.of(service, text, (await service.resolver.resolve()).voices[0])

    assert await sources(old) == ["made"]
    machine.time(state, int8=2.0)
    service.pool.judge_speed(state)
    await loaded(machine, state, "int8", "int4")
    assert await sources(old, new) == ["stored", "made"]
    await (await takes(made)).make()
    assert await sources(new, made) == ["stored", "stored"]
    further = await (await takes(old)).make()
    assert [take.id == further for take in await (await takes(old)).listed()] == [False, True]
    await (await takes(old)).pin(further)

    machine.time(state, int8=0.6, int4=0.5)
    await loaded(machine, state, "int8", "int4", "int8")
    assert await sources(old, new, made) == ["stored", "made", "made"]


async def _hear(reply):
    assert [event async for event in reply.events()]
    return reply.report
