import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support import spoken, until
from wyoming_vibevoice.client import Client
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.report import Report

ROOT = Path(__file__).parents[2]


class Scrape(list):
    def __call__(self, name, **labels):
        found = [s for s in self if s.name == f"vibevoice_{name}"]
        values = [s.value for s in found if labels.items() <= s.labels.items()]
        return sum(values) if values else None


async def scrape(api):
    async with api.http.get("/metrics") as response:
        assert (response.status, response.content_type) == (200, "text/plain")
        families = text_string_to_metric_families(await response.text())
    return Scrape(sample for family in families for sample in family.samples)


def pretend_cuda(service, monkeypatch, reserved):
    model = service.engines[0].model
    monkeypatch.setattr(model, "device", "cuda:0")
    monkeypatch.setattr(model, "gpu_bytes", lambda: reserved)


async def test_replies_are_counted_without_their_voice_or_text(service, start_api):
    api = await start_api(service, cache=True)
    async with Client(api.url) as client:
        pcm = await client.speak("The secret door is locked.").read()
        while not (now := await scrape(api))("cache_hits_total"):  # it is stored a moment later
            await client.speak("The secret door is locked.").read()
    assert now("replies_total", door="websocket", outcome="done") >= 2
    assert now("audio_seconds_total", source="stored") == len(pcm) / 48_000
    assert now("first_audio_seconds_count", engine="vibevoice", source="stored") == 1
    assert now("jitter_seconds_count") >= 2
    assert (now("errors_total"), now("ready"), now("engine_up", engine="vibevoice")) == (0, 1, 1)
    assert now("memory_peak_bytes") >= now("memory_bytes") > 1e7
    labels = {name for s in now for name in s.labels}
    assert labels == {"door", "engine", "source", "outcome", "reason", "le"}
    assert not re.search("secret|Ada|Ben", str(now))


async def test_trouble_counts_from_zero(api, service):
    names = ["errors", "refusals", "fallbacks", "stalls", "stalled_seconds", "backpressure_seconds"]
    before = await scrape(api)
    assert [before(f"{name}_total") for name in names] == [0] * 6
    assert before("real_time_factor_count", engine="vibevoice") == 0
    made = {"engine": "vibevoice", "source": "made", "stalls": 3, "stalled_s": 0.5, "rtf": 1.2}
    for report in (
        *(Report("wyoming", Priority.REPLY, outcome=o) for o in ("failed", "busy", "bad-request")),
        Report("wyoming", Priority.REPLY, fell_back=True, backpressure_s=4, **made),
        Report("wyoming", Priority.BACKGROUND, **made),
    ):
        for listener in service.on_report:
            listener(report)
    now = await scrape(api)
    assert [now(f"{name}_total") for name in names] == [1, 1, 1, 3, 0.5, 4]
    assert [now("real_time_factor_bucket", le=edge) for edge in ("1.0", "1.25")] == [0, 1]


async def test_the_queue_shows_while_it_lasts(start, tiny, start_api):
    service = await start(model=tiny, engine="vibevoice", max_concurrent=1)
    api = await start_api(service)
    async with Client(api.url, lead_ms=100) as one, Client(api.url, lead_ms=100) as other:
        for n, client in enumerate((one, other)):
            client.speak(f"Reply {n} goes on and on. " * 20)
        await until(lambda: service.pool.states[0].admission.waiting)
        now = await scrape(api)
    assert (now("active_streams"), now("engine_streams"), now("engine_queue")) == (2, 1, 1)


async def test_an_engine_that_cannot_start_is_down(start, start_api, tmp_path):
    now = await scrape(await start_api(await start(engine="vibevoice", model=tmp_path)))
    assert (now("ready"), now("engine_up"), now("engine_too_slow")) == (0, 0, 0)


async def test_vram_shows_only_on_cuda_and_outlasts_the_model(api, service, monkeypatch):
    assert (await scrape(api))("gpu_memory_peak_bytes") is None
    pretend_cuda(service, monkeypatch, 123)
    assert (await scrape(api))("gpu_memory_peak_bytes") == 123
    await service.engines[0].unload()
    assert (await scrape(api))("gpu_memory_peak_bytes") == 123


async def test_the_dashboard_alerts_and_docs_name_what_is_exported(api, service, monkeypatch):
    pretend_cuda(service, monkeypatch, 1)
    await spoken(service, "Hello.")
    now = await scrape(api)
    panels = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())["panels"]
    rules = YAML(typ="safe").load(ROOT / "deploy/alerts.yml")["groups"][0]["rules"]
    queries = [each["expr"] for each in (*rules, *(t for p in panels for t in p["targets"]))]
    selectors = re.findall(r"vibevoice_(\w+)(\{.*?\})?", " ".join(queries))
    assert len(selectors) > 30
    for name, labels in selectors:
        assert now(name, **dict(re.findall(r'(\w+)="(.*?)"', labels))) is not None, name

    named = set(re.findall(r"vibevoice_\w+", (ROOT / "docs/watching.md").read_text()))
    assert named and named <= {sample.name.removesuffix("_count") for sample in now}
