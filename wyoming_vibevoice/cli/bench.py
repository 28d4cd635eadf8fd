"""Measure speed and memory through a Wyoming socket, by streams and by steps."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from wyoming_vibevoice.cli.benchmark.host import Host, Hosted, own_server
from wyoming_vibevoice.cli.benchmark.listeners import TEXT, factor_by_minute, time_replies
from wyoming_vibevoice.cli.benchmark.report import Measured, Minute, Run, print_report, write_report
from wyoming_vibevoice.engines.registry import LOCAL
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.model.backends.requirements import torch_installed
from wyoming_vibevoice.settings import Settings


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--streams", type=_up_to(1024), nargs="+", default=[1, 2, 4], help="default: 1 2 4")
    add("--by-steps", type=_up_to(50), nargs="+", help="default: --steps, then 10 and 20")
    add("--rounds", type=_up_to(1000), default=3, help="of each run (default: 3)")
    add("--text", default=TEXT, help="of each reply (default: two sentences)")
    add("--minutes", type=_up_to(30), default=0, help="also time each minute of one long reply")
    add("--server", metavar="URI", help="measure this running server in place of our own")
    add("--against", metavar="URI", nargs="+", default=[], help="other Wyoming servers")
    add("--no-float32", action="store_true", help="leave out the float32 path, which is slow")
    add("-o", "--output", type=Path, default=Path("bench"), help="writes OUTPUT.json and .svg")


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if not options.output.parent.is_dir():
        raise SettingsError(f"--output: there is no folder {options.output.parent}")
    if options.server and options.by_steps:
        raise SettingsError("--by-steps does not go with --server, which has its own steps")
    # First, since a wrong address should not show only after minutes.
    others = [await _running_server(uri, None, options, minutes=0) for uri in options.against]
    if options.server:
        servers = [await _running_server(options.server, settings.voice, options, options.minutes)]
    else:
        servers = await _own_servers(settings, options)
    print_report(servers + others)
    write_report(servers + others, options.output)
    return 0


async def _running_server(
    uri: str, voice: str | None, options: argparse.Namespace, minutes: int
) -> Measured:
    await time_replies(uri, voice, options.text, streams=1, rounds=1)  # it may load its voice
    measured = Measured(uri)
    for streams in options.streams:
        timing = await time_replies(uri, voice, options.text, streams, options.rounds)
        measured.runs.append(Run(streams, None, timing))
    if minutes:
        measured.minutes = [Minute(f, None) async for f in factor_by_minute(uri, voice, minutes)]
    return measured


async def _own_servers(settings: Settings, options: argparse.Namespace) -> list[Measured]:
    # The engine is measured as it is: never stepped down, and doing nothing else.
    settings = replace(
        settings, max_concurrent=max(options.streams), pacing=False, cache=False, idle_unload_s=0
    )
    if settings.engine in LOCAL and settings.engine != VibeVoiceEngine.name:
        return [await _own_server(settings, options.streams, [None], options, options.minutes)]
    settings = replace(settings, engine=VibeVoiceEngine.name)  # a fallback's figures would mislead
    steps = options.by_steps or list(dict.fromkeys([settings.steps, 10, 20]))
    chosen = await _own_server(settings, options.streams, steps, options, options.minutes)
    device, precision = chosen.name.split()
    if options.no_float32 or precision == "float32" or not torch_installed():
        return [chosen]
    baseline = replace(settings, device=device, precision="float32", max_concurrent=1)
    return [chosen, await _own_server(baseline, [1], steps[:1], options, minutes=0)]


async def _own_server(
    settings: Settings,
    streams: list[int],
    by_steps: list[int | None],
    options: argparse.Namespace,
    minutes: int,
) -> Measured:
    async with own_server(settings) as (host, started):
        measured, uri, voice = Measured(started.name), started.uri, started.voice
        for steps in by_steps:
            if steps:
                await host.ask(Hosted.set_steps, steps)
            for count in streams:
                timing = await time_replies(uri, voice, options.text, count, options.rounds)
                measured.runs.append(Run(count, steps, timing))
        if by_steps[0]:
            await host.ask(Hosted.set_steps, by_steps[0])
            measured.stage_ms_per_frame = await _stage_times(host, uri, voice)
        if minutes:
            async for factor in factor_by_minute(uri, voice, minutes):
                measured.minutes.append(Minute(factor, await host.ask(Hosted.resident_mb)))
        measured.figures = {
            "ready_s": started.ready_s,
            "loading_peak_mb": started.loading_peak_mb,
            "idle_core_percent": await host.ask(Hosted.idle_core_percent),
            "resident_mb": await host.ask(Hosted.resident_mb),
        }
        if started.name.startswith("cuda"):
            measured.figures["gpu_mb"] = await host.ask(Hosted.gpu_mb)
        if by_steps[0]:
            measured.figures["floor_real_time_factor"] = await host.ask(Hosted.floor_factor)
        return measured


async def _stage_times(host: Host, uri: str, voice: str) -> dict[str, float]:
    await host.ask(Hosted.time_stages)
    await time_replies(uri, voice, TEXT, streams=1, rounds=1)
    return await host.ask(Hosted.stage_ms_per_frame)


def _up_to(highest: int) -> Callable[[str], int]:
    def number(word: str) -> int:
        if not (word.isdecimal() and 1 <= int(word) <= highest):
            raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {highest}")
        return int(word)

    return number
