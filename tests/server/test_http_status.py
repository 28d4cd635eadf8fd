import json

import pytest

from tests.deploy.test_agent import ANYWHERE
from tests.deploy.test_agent import answer as agent_line
from tests.server.test_metrics import scrape
from tests.support import PIPER_VOICE, set_limits, spoken, until, who_speaks
from wyoming_vibevoice.errors import RemoteError
from wyoming_vibevoice.model.backends import choice, requirements
from wyoming_vibevoice.server.agent import Agent
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.speech.pool.limits import Backoff, PoolLimits

TEXT = "A private matter."


async def test_it_tells_which_engine_speaks_and_on_what(api):
    answer = await api.json("GET", "/api/status")
    [engine] = answer["engines"]
    assert (engine["state"], engine["device"], engine["precision"]) == ("ready", "cpu", "int8")
    assert (
        engine["precision_reason"]
        == "It uses the precision int8, the usual choice for this device."
    )
    assert answer["speaking"] == {
        "engine": "vibevoice",
        "voice": "en-Ada_woman",
        "first_choice": "vibevoice",
        "why": "It is the first choice.",
    }
    assert answer["memory"]["peak_bytes"] >= answer["memory"]["bytes"] > 0


async def test_it_tells_of_a_gpu_that_lacks_torch(tiny, start, start_api, monkeypatch):
    monkeypatch.setattr(requirements, "gpu_present", lambda: True)
    monkeypatch.setattr(choice, "torch_sees_gpus", lambda: False)
    api = await start_api(await start(model=tiny, engine="vibevoice", device="auto"))
    [engine] = (await api.json("GET", "/api/status"))["engines"]
    assert "This machine has a GPU, but using it takes torch" in engine["precision_reason"]


@pytest.mark.parametrize(
    ("precision", "advice"),
    [
        ("int4", []),
        ("int8", ["In Settings, set Precision to `auto`, which can change to the faster `int4`."]),
        ("float32", ["In Settings, set Precision to `auto`."]),
    ],
)
async def test_advice_on_precision_suits_the_one_that_was_chosen(
    tiny, start, start_api, precision, advice
):
    service = await start(model=tiny, engine="vibevoice", precision=precision)
    service.pool.states[0].rtf.replace_alone(2)
    answer = await (await start_api(service)).json("GET", "/api/status")
    assert [a for a in answer["verdict"]["advice"] if "Precision" in a] == advice
    assert answer["engines"][0]["precision_reason"] == f"The precision setting chose {precision}."


async def test_it_tells_why_another_speaks_and_how_far_a_download_is(fake, start, start_api):
    api = await start_api(await start(await fake(), await fake()))
    first = api.context.service.pool.states[0]
    first.phase, first.progress = "downloading", 0.25
    answer = await api.json("GET", "/api/status")
    assert (answer["speaking"]["engine"], answer["engines"][0]["progress"]) == ("r1", 0.25)
    assert "r0 is downloading" in answer["speaking"]["why"]


@pytest.mark.parametrize(
    ("factor", "level"), [(0, "unknown"), (0.3, "good"), (1.2, "strained"), (3, "too-slow")]
)
async def test_the_verdict_comes_with_advice_when_it_is_bad(light_api, factor, level):
    light_api.context.service.pool.states[0].rtf.replace_alone(factor)
    verdict = (await light_api.json("GET", "/api/status"))["verdict"]
    assert (verdict["level"], bool(verdict["advice"])) == (level, factor > 1)


async def test_text_is_kept_only_while_that_is_turned_on(light_api, tmp_path):
    api, service = light_api, light_api.context.service

    async def texts(*, keep):
        (tmp_path / "settings.yaml").write_text(f"keep_text: {keep}")
        await api.context.reload()
        return [reply["text"] for reply in (await api.json("GET", "/api/status"))["replies"]]

    await spoken(service, TEXT)
    assert await texts(keep=True) == [None]
    await spoken(service, TEXT)
    assert await texts(keep=True) == [TEXT, None]
    diagnostics = await api.http.get("/api/diagnostics")
    assert diagnostics.content_disposition.type == "attachment"
    assert TEXT not in await diagnostics.text()
    assert await texts(keep=False) == await texts(keep=True) == [None, None]


async def test_only_the_last_replies_are_kept(fake, start, start_api):
    api = await start_api(await start(await fake()), ServerLimits(kept_replies=2))
    for text in ("A.", "To.", "Be so."):
        await spoken(api.context.service, text)
    replies = (await api.json("GET", "/api/status"))["replies"]
    assert [(r["chars"], r["outcome"]) for r in replies] == [(6, "done"), (3, "done")]


async def test_events_follow_the_status_for_a_bounded_number_of_clients(light_api):
    set_limits(light_api.context, max_watchers=1, status_every_s=0.01)
    events = await light_api.http.get("/api/status/events")
    await light_api.json("GET", "/api/status/events", status=429)
    await spoken(light_api.context.service, TEXT)
    async for line in events.content:
        if line.strip() and json.loads(line.removeprefix(b"data: "))["replies"]:
            break
    events.close()
    await until(lambda: not light_api.context.handlers)
    async with light_api.http.get("/api/status/events") as again:
        assert (again.status, again.content_type) == (200, "text/event-stream")


async def test_every_report_follows_a_remote_that_fails_and_comes_back(fake, start, start_api):
    remote = await fake()
    service = await start(remote, pool_limits=PoolLimits(probe_retry=Backoff(0.02, 0.02)))
    api = await start_api(service)

    async def reports(health):
        status, now = await api.json("GET", "/api/status"), await scrape(api)
        told = [status, await api.json("GET", "/health", status=health)]
        assert TEXT not in str(told)
        line = await agent_line(agent.address)
        return told, (status["speaking"]["engine"], now("ready"), now("engine_up"), line.strip())

    async with Agent(service, ANYWHERE) as agent:
        remote.fault, remote.error = "error", f"cannot say {TEXT!r}"
        with pytest.raises(RemoteError):
            await spoken(service, TEXT)
        remote.error = "out of memory"  # which is what the probes get
        await until(lambda: len(remote.probes) > 3)
        await until(lambda: service.pool.states[0].down)
        (status, health), brief = await reports(503)
        assert brief == (None, 0, 0, "down #no engine can speak")
        for words in (status["verdict"]["summary"], health["message"]):
            assert "Remote r0 is unavailable" in words and "out of memory" in words
        remote.fault = None
        await until(lambda: service.pool.ready)
        assert (await reports(200))[1] == ("r0", 1, 1, "ready up 100%")
    assert len(remote.requests) == 1


async def test_it_names_the_engine_of_the_default_voice_and_a_remote_that_is_left_out(
    fake, start, start_api, piper_data
):
    values = {"engine": "r0,piper", "voice": PIPER_VOICE, "data_dir": piper_data}
    api = await start_api(service := await start(await fake(), unused := await fake(), **values))
    assert await who_speaks(service, text="Hello there.") == PIPER_VOICE
    answer = await api.json("GET", "/api/status")
    assert answer["speaking"] == {
        **{"engine": "piper", "voice": PIPER_VOICE, "first_choice": "piper"},
        "why": "It has the default voice.",
    }
    assert (await api.json("GET", "/health"))["engine"] == "piper"
    assert "Piper" in answer["verdict"]["summary"]
    states = [(engine["name"], engine["state"]) for engine in answer["engines"]]
    assert (states, unused.probes) == ([("r0", "ready"), ("piper", "ready"), ("r1", "unused")], [])


async def test_it_is_not_ready_while_the_default_voice_cannot_speak(start, start_api, piper_data):
    limits = PoolLimits(quiet_s=0.01, start_retry=Backoff(0.01, 0.01))
    values = {"engine": "piper", "voice": "de_DE-thorsten-medium", "pool_limits": limits}
    api = await start_api(service := await start(data_dir=piper_data, **values))
    health = await api.json("GET", "/health", status=503)
    assert not health["ready"] and "de_DE-thorsten-medium cannot speak" in health["message"]
    assert not (await api.json("GET", "/api/status"))["ready"]

    tries = set()  # of its download, without any request
    await until(lambda: tries.update(service.resolver.failures.values()) or len(tries) > 3)
