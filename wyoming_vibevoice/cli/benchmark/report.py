"""What `bench` found, as tables, as JSON and as a plot."""

import itertools
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wyoming_vibevoice.cli.benchmark.listeners import Timing
from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.errors import SpeechError


@dataclass(frozen=True)
class Run:
    streams: int
    steps: int | None  # unknown for a server that is not our own
    timing: Timing


@dataclass(frozen=True)
class Minute:
    real_time_factor: float
    resident_mb: float | None


@dataclass
class Measured:
    """One server. All but the runs and minutes is known only of our own."""

    name: str
    runs: list[Run] = field(default_factory=list)
    minutes: list[Minute] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    stage_ms_per_frame: dict[str, float] = field(default_factory=dict)


_FIGURES = {
    "ready_s": ("start to ready", "{:.1f} s"),
    "loading_peak_mb": ("peak while loading", "{:.0f} MB"),
    "resident_mb": ("resident afterwards", "{:.0f} MB"),
    "idle_core_percent": ("idle, of a core", "{:.2f} %"),
    "floor_real_time_factor": ("memory-bandwidth floor", "{:.2g}"),
    "gpu_mb": ("reserved on the GPU", "{:.0f} MB"),
}


def print_report(servers: list[Measured]) -> None:
    print_table(_runs_table(servers))
    if own := [server for server in servers if server.figures]:
        print()
        print_table(_figures_table(own))
    if minutes := servers[0].minutes:
        print()
        print_table(_minutes_table(minutes))


def write_report(servers: list[Measured], stem: Path) -> None:
    try:
        Path(f"{stem}.json").write_text(json.dumps([asdict(s) for s in servers], indent=2) + "\n")
        if find_spec("leather"):
            _write_plot(servers, stem)
        else:
            print("There is no plot, because the [plot] extra is not installed.", file=sys.stderr)
    except OSError as error:
        raise SpeechError(f"cannot write {error.filename}: {error.strerror}") from error


def _runs_table(servers: list[Measured]) -> list[tuple[str, ...]]:
    baseline = next((s.runs[0] for s in servers if s.name.endswith("float32")), None)
    first = ("first chunk", "first sound", "p95")
    head = ("", "streams", "steps", *first, "RTF", "to float32", "stalled", "jitter")
    return [head, *((s.name, *_cells(run, baseline)) for s in servers for run in s.runs)]


def _figures_table(own: list[Measured]) -> list[tuple[str, ...]]:
    rows = [("", *(server.name for server in own))]
    for key, (label, form) in _FIGURES.items():
        if key in own[0].figures:
            rows.append((label, *(form.format(s.figures[key]) for s in own)))
    for stage in own[0].stage_ms_per_frame:
        rows.append((f"{stage}, a frame", *(f"{s.stage_ms_per_frame[stage]:.1f} ms" for s in own)))
    return rows


def _minutes_table(minutes: list[Minute]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("minute", "RTF", "resident")]
    for number, minute in enumerate(minutes, 1):
        resident = f"{minute.resident_mb:.0f} MB" if minute.resident_mb else ""
        rows.append((str(number), f"{minute.real_time_factor:.3f}", resident))
    return rows


def _cells(run: Run, baseline: Run | None) -> tuple[str, ...]:
    timing, speed_up = run.timing, ""
    if baseline and (run.streams, run.steps) == (baseline.streams, baseline.steps):
        speed_up = f"{baseline.timing.real_time_factor / timing.real_time_factor:.1f}x"
    return (
        *(str(run.streams), str(run.steps or "")),
        f"{timing.first_chunk_p50_ms:.0f} ms",
        *(f"{timing.first_sound_p50_ms:.0f} ms", f"{timing.first_sound_p95_ms:.0f} ms"),
        *(f"{timing.real_time_factor:.3f}", speed_up),
        *(f"{timing.stalled_ms:.0f} ms", f"{timing.jitter_ms:.0f} ms"),
    )


def _write_plot(servers: list[Measured], stem: Path) -> None:
    from leather import Chart, Grid

    charts = Grid()
    charts.add_one(_drawn(Chart("Real-time factor"), servers, lambda t: t.real_time_factor))
    charts.add_one(
        _drawn(Chart("First sound, p95, in ms"), servers, lambda t: t.first_sound_p95_ms)
    )
    charts.to_svg(f"{stem}.svg", 1400, 1000)


def _drawn(chart: Any, servers: list[Measured], figure: Callable[[Timing], float]) -> Any:
    chart.add_x_axis(name="streams", ticks=sorted({r.streams for s in servers for r in s.runs}))
    chart.add_x_scale(0, 1 + max(run.streams for server in servers for run in server.runs))
    chart.add_y_scale(0, 1.1 * max(figure(run.timing) for s in servers for run in s.runs))
    colours = itertools.cycle(["#1f77b4", "#2ca02c", "#9467bd", "#d62728", "#ff7f0e", "#8c564b"])
    for server in servers:
        for steps in dict.fromkeys(run.steps for run in server.runs):
            points = [(r.streams, figure(r.timing)) for r in server.runs if r.steps == steps]
            name = f"{server.name}, {steps} steps" if steps else server.name
            if len(points) > 1:
                chart.add_line(points, name=name, stroke_color=next(colours))
            else:
                chart.add_dots(points, name=name, fill_color=next(colours))
    return chart
