"""`GET /metrics` for Prometheus. No label holds anything that a client chooses freely."""

from collections.abc import Iterator
from typing import get_args

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from wyoming_vibevoice import machine
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.http.context import CONTEXT, Context
from wyoming_vibevoice.server.http.routes import Route, Values
from wyoming_vibevoice.speech.report import Report, Source

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

# The alerts' thresholds are bucket edges, where a quantile needs no interpolation.
_FIRST_AUDIO_S = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10)
_FACTORS = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4)
_JITTER_S = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1)

# Outcomes that are not the server's failure.
_HARMLESS = {"done", "cancelled", "busy", "limit", "bad-request", "bad-voice"}


class _Replies:
    """Counts replies as they end."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, "vibevoice", registry=registry)

        def histogram(name: str, about: str, edges: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(name, about, labels, "vibevoice", registry=registry, buckets=edges)

        self._replies = counter("replies", "Replies that have ended.", "door", "outcome")
        self._errors = counter("errors", "Replies that failed through no fault of their client.")
        self._refusals = counter("refusals", "Replies that were refused as over capacity.")
        self._fallbacks = counter("fallbacks", "Replies not wholly in the voice that was wanted.")
        self._hits = counter("cache_hits", "Replies played from the cache or the phrase book.")
        self._stalls = counter("stalls", "Times that a listener ran out of audio.")
        self._stalled = counter("stalled_seconds", "Time that listeners had nothing to play.")
        self._backpressure = counter("backpressure_seconds", "Time spent waiting for readers.")
        self._audio = counter("audio_seconds", "Audio that was sent.", "engine", "source")
        self._first_audio = histogram(
            "first_audio_seconds", "From first words to audio.", _FIRST_AUDIO_S, "engine", "source"
        )
        self._factor = histogram(
            "real_time_factor", "Time taken for each second of audio.", _FACTORS, "engine"
        )
        self._jitter = histogram(
            "jitter_seconds", "Standard deviation of the time between chunks.", _JITTER_S, "engine"
        )

    def expect(self, engine: str) -> None:
        """Prometheus sees no increase in a series' first value, so they start at zero."""
        self._factor.labels(engine)
        self._jitter.labels(engine)
        for source in get_args(Source):
            self._audio.labels(engine, source)
            self._first_audio.labels(engine, source)

    def add(self, report: Report) -> None:
        self._replies.labels(report.door, report.outcome).inc()
        self._errors.inc(report.outcome not in _HARMLESS)
        self._refusals.inc(report.outcome == "busy")
        self._fallbacks.inc(report.fell_back)
        self._hits.inc(report.source == "stored")
        self._backpressure.inc(report.backpressure_s)
        if report.engine and report.source:
            self._audio.labels(report.engine, report.source).inc(report.audio_s)
            if report.priority != Priority.BACKGROUND:  # which is made to wait on purpose
                self._time(report)

    def _time(self, report: Report) -> None:
        self._stalls.inc(report.stalls)
        self._stalled.inc(report.stalled_s)
        if report.first_audio_s is not None:
            self._first_audio.labels(report.engine, report.source).observe(report.first_audio_s)
        if report.rtf is not None:
            self._factor.labels(report.engine).observe(report.rtf)
        if report.jitter_s is not None:
            self._jitter.labels(report.engine).observe(report.jitter_s)


class _State(Collector):
    """Is read at each scrape, on the event loop."""

    def __init__(self, context: Context) -> None:
        self._context, self._service = context, context.service
        self._gpu_bytes = 0  # outlasts a model that is unloaded

    def collect(self) -> Iterator[Metric]:
        yield _gauge("ready", "Whether /health is 200.", self._service.pool.speaking is not None)
        yield _gauge("active_streams", "Replies in progress.", self._service.replies)
        yield from self._connections()
        yield from self._engines()
        yield from self._memory()

    def _connections(self) -> Iterator[Metric]:
        counts = self._context.wyoming_counts
        yield _gauge("wyoming_connections", "Open Wyoming connections.", counts.open)
        about = "Wyoming connections that were refused, or ended to make room."
        family = CounterMetricFamily("vibevoice_wyoming_dismissals", about, labels=["reason"])
        for reason, count in counts.dismissed.items():
            family.add_metric([reason], count)
        yield family

    def _engines(self) -> Iterator[Metric]:
        states = self._service.pool.states
        for name, about, values in (
            ("up", "Whether it can speak.", [s.working for s in states]),
            ("too_slow", "Whether it is too slow for live replies.", [s.too_slow for s in states]),
            ("streams", "Replies that it is speaking.", [s.admission.active for s in states]),
            ("queue", "Replies that wait for a turn.", [s.admission.waiting for s in states]),
        ):
            family = GaugeMetricFamily(f"vibevoice_engine_{name}", about, labels=["engine"])
            for state, value in zip(states, values, strict=True):
                family.add_metric([state.engine.name], value)
            yield family

    def _memory(self) -> Iterator[Metric]:
        resident = machine.resident_bytes()
        peak = max(resident, machine.peak_resident_bytes())  # the kernel updates it lazily
        yield _gauge("memory_bytes", "Resident memory.", resident)
        yield _gauge("memory_peak_bytes", "The most resident memory so far.", peak)
        for state in self._service.pool.states:
            self._gpu_bytes = max(self._gpu_bytes, state.engine.gpu_bytes())
        if self._gpu_bytes:
            yield _gauge("gpu_memory_peak_bytes", "The most reserved on CUDA.", self._gpu_bytes)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"vibevoice_{name}", about, value)


_REGISTRY = web.AppKey("metrics registry", CollectorRegistry)
_REPLIES = web.AppKey("metrics of replies", _Replies)


def setup(app: web.Application) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    service = app[CONTEXT].service
    registry = app[_REGISTRY] = CollectorRegistry()
    replies = app[_REPLIES] = _Replies(registry)
    registry.register(_State(app[CONTEXT]))
    service.on_report.append(replies.add)


async def _metrics(request: web.Request, _: Values) -> web.Response:
    for state in request.app[CONTEXT].service.pool.states:
        request.app[_REPLIES].expect(state.engine.name)
    body = generate_latest(request.app[_REGISTRY])
    return web.Response(body=body, headers={"Content-Type": _TEXT_FORMAT})


ROUTES = [Route("GET", "/metrics", "Metrics for Prometheus", _metrics, produces=("text/plain",))]
