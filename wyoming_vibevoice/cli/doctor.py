"""Check this machine, the files on it and the remotes. Nothing is downloaded."""

import argparse
import asyncio
import json
import os
import platform
import shutil
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from wyoming_vibevoice import __version__, machine
from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.forecast import Forecast
from wyoming_vibevoice.engines.registry import LIGHTEST, LOCAL
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.remote.base import LISTING_S
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.wyoming_listing import info_of
from wyoming_vibevoice.engines.self_check import SelfCheck
from wyoming_vibevoice.errors import RemoteError, SpeechError, StoreError, VoiceError, explain
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import missing_files, space_needed
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Address, Remote, Settings
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.probe import check_remote, probe
from wyoming_vibevoice.speech.pool.self_check import run_self_check
from wyoming_vibevoice.speech.presets import sound_problems
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.speech.voices import rank_voices
from wyoming_vibevoice.store.book import PhraseBook
from wyoming_vibevoice.text.pronunciations import FILE_NAME, read_pronunciations

_SPEECH_S = 300.0  # for a local engine's test sentence, on the slowest of machines


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


async def run(settings: Settings, options: argparse.Namespace) -> int:
    findings, reports = [], list[dict[str, Any]]()
    async for finding in _examine(settings, options.settings_error, reports.append):
        findings.append(finding._asdict())
        if not options.json:
            print(f"{finding.verdict:<5} {finding.text}", flush=True)
    ok = all(finding["verdict"] != "FAIL" for finding in findings)
    if options.json:
        whole = {"ok": ok, "findings": findings, "self_check": next(iter(reports), None)}
        print(json.dumps(whole, indent=2))
    return int(not ok)


async def _examine(
    settings: Settings, mistake: object, on_self_check: Callable[[Any], object] = lambda _: None
) -> AsyncIterator[Finding]:
    if mistake:
        yield Finding("FAIL", str(mistake))
    catalogue = Catalogue.of(settings)
    service = SpeechService(settings, catalogue, serving=False)
    ports = list(_ports(settings))
    memory = _memory(service.engines, beside_a_server=any(port.verdict != "ok" for port in ports))
    for finding in (*_machine(settings), memory, *ports, *_pronunciations(settings)):
        yield finding
    for finding in _phrase_book(service.phrases.book):
        yield finding
    engines = [state.engine for state in service.pool.states if not state.remote]
    voices = await service.resolver.voices()
    for name in dict.fromkeys([settings.default_voice, *(p.voice for p in settings.presets)]):
        voice = service.resolver.find(voices, name)
        if name and len(engines) == len(service.engines) and not voice:
            yield Finding("FAIL", f"there is no voice {name!r}; the command `voices` lists them")
        elif voice and voice.damage and not voice.version:
            yield Finding("FAIL", voice.damage)
    for place, problem in sound_problems(settings).items():
        yield Finding("FAIL", f"the preset {settings.presets[place].name!r}: {problem}")
    instance = await _running_instance(settings) if settings.remotes else None
    for finding in await asyncio.gather(
        *(_remote(r, settings, instance) for r in settings.remotes)
    ):
        yield finding
    for engine in engines:
        try:
            async for finding in _engine(engine, settings):
                yield finding
        except Exception as error:
            optional = engine is not service.engines[0]
            yield Finding("note" if optional else "FAIL", f"{engine.title}: {explain(error)}")
        finally:
            if engine.self_check and engine.self_check.subject:
                on_self_check(engine.self_check.report())
            await engine.close()


def _machine(settings: Settings) -> Iterator[Finding]:
    yield Finding(
        "ok",
        f"wyoming-vibevoice {__version__} on Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, with {_count(settings.threads, 'thread')}",
    )
    if advice := machine.cpu_advice():
        yield Finding("note", advice)
    folder = settings.data_dir.absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    if existing.is_dir() and os.access(existing, os.W_OK):
        yield Finding("ok", f"the data folder is {folder}")
    else:
        yield Finding(
            "FAIL", f"the data folder {folder} is not writable; choose another --data-dir"
        )


def _memory(engines: list[Engine], *, beside_a_server: bool) -> Finding:
    text = f"{(room := machine.room_bytes()) / 1e9:.2f} GB of memory is available"
    for engine in engines:
        if not (needs := list(engine.memory_if_short(room).items())):
            continue
        (best, wanted), (smallest, least) = needs[0], needs[-1]
        needed = f"{wanted / 1e9:g} GB in {best}" if room >= least else f"{least / 1e9:g} GB"
        text += f"; {engine.title} needs {needed}"
        if beside_a_server:
            return Finding("note", f"{text}, which a running server may hold already")
        if room >= least:
            text += f", so it uses the smaller precision {smallest}, which needs {least / 1e9:g} GB"
            return Finding("note", text)
        return Finding("FAIL", f"{text}. Free some, or use --engine {LIGHTEST}, which needs less")
    return Finding("ok", text)


def _ports(settings: Settings) -> Iterator[Finding]:
    for client, flag, address in (
        ("Home Assistant", "--uri", settings.uri),
        ("the configuration page", "--http", settings.http),
        ("a load balancer", "--agent", settings.agent),
    ):
        if isinstance(address, Address):
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            text = f"the address for {client}, {address},"
            try:
                with socket.socket(family) as trial:
                    trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    trial.bind(address)
            except OSError as error:
                advice = f"Unless this server is running already, choose another {flag}"
                yield Finding("note", f"{text} cannot be used: {error.strerror}. {advice}")
            else:
                yield Finding("ok", f"{text} is free")


def _pronunciations(settings: Settings) -> Iterator[Finding]:
    found = read_pronunciations(settings.data_dir / FILE_NAME)
    yield from (Finding("FAIL", mistake) for mistake in found.mistakes)
    if count := sum(map(len, found.by_language.values())):
        yield Finding("ok", f"{settings.data_dir / FILE_NAME} has {_count(count, 'pronunciation')}")


def _phrase_book(book: PhraseBook) -> Iterator[Finding]:
    try:
        phrases = book.phrases()
        pins = sum(book.pinned(phrase.text, phrase.voice) is not None for phrase in phrases)
    except StoreError as error:
        yield Finding("FAIL", str(error))
    else:
        if phrases:
            held = _count(len(phrases), "phrase")
            yield Finding("ok", f"the phrase book has {held}, {pins} with a pinned recording")


async def _running_instance(settings: Settings) -> str | None:
    """Of the server with these settings, so that a remote that leads back to it is known."""
    if isinstance(address := settings.uri, Address):
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
        uri = f"tcp://{address._replace(host=host)}"
    else:
        uri = f"unix://{address}"
    with suppress(Fault, TimeoutError):
        async with asyncio.timeout(LISTING_S):
            return (await info_of(uri)).get("instance")
    return None


async def _remote(remote: Remote, settings: Settings, instance: str | None) -> Finding:
    engine = remote_engine(remote, instance=instance)
    unused = (
        ""
        if remote.name in settings.engine_order
        else "; it is unused, as the engine setting leaves it out"
    )
    try:
        factor = await check_remote(engine, settings, PoolLimits().probe_s)
    except RemoteError as error:
        return Finding("note" if unused else "FAIL", f"{error}{unused}")
    verdict, text = _speed(engine, factor)
    return Finding("note" if unused else verdict, f"{text}{unused}")


async def _engine(engine: Engine, settings: Settings) -> AsyncIterator[Finding]:
    if missing := await asyncio.to_thread(missing_files, engine.files()):
        for finding in _still_to_download(engine, missing):
            yield finding
        if engine.forecast and await engine.forecast.is_needed():
            yield await _forecast(engine, engine.forecast, settings)
    if why_int4 := await asyncio.to_thread(engine.preview_fit):
        yield Finding("note", f"{engine.title} would use the precision int4 now, as {why_int4}")
    if missing:
        return
    if engine.self_check:
        yield await _self_check(engine, engine.self_check, settings)
    await engine.load()
    usable = []
    for voice in engine.voices():
        if missing := await asyncio.to_thread(missing_files, voice.downloads):
            for finding in _damaged(missing):
                yield finding
            continue
        try:
            await engine.prepare(voice)
        except Exception as error:
            yield Finding("FAIL", explain(error))
        else:
            usable.append(voice)
    if usable:
        yield Finding("ok", f"{engine.title} can load {_count(len(usable), 'voice')}")
        await engine.prepare(voice := rank_voices(usable, "en", [settings.default_voice])[0])
        yield _speed(engine, await probe(engine, voice, settings, _SPEECH_S))
    elif engine.voices():
        yield Finding("note", f"{engine.title} has no voice yet; the server downloads them")
    else:
        yield Finding("FAIL", f"{engine.title} has no voice files")


async def _forecast(engine: Engine, forecast: Forecast, settings: Settings) -> Finding:
    await forecast.measure()
    text = f"{engine.title}: {forecast}"
    if forecast.factor < 1 and not forecast.too_slow:
        return Finding("ok", text)
    if not forecast.too_slow:
        return Finding("note", f"{text}, so it may pause between sentences or be too slow")
    fallback = LOCAL[LIGHTEST](settings, Catalogue.of(settings))
    if forecast.is_heeded(settings) and fallback.installed():
        return Finding("note", f"{engine.title}: {forecast.refusal(settings.engine_order)}")
    return Finding("note", f"{text}. That is far too slow, but it is downloaded anyway")


async def _self_check(engine: Engine, check: SelfCheck, settings: Settings) -> Finding:
    """Always anew. The server goes by its result from its next start."""

    async def load_voices() -> list[Voice]:
        on_disk = [voice for voice in engine.voices() if voice.downloaded]
        for voice in rank_voices(on_disk, "en", [settings.default_voice]):
            with suppress(SpeechError):
                await engine.prepare(voice)
                return [voice]
        raise VoiceError("no voice is ready")

    check.repeat = True
    await engine.open()
    try:
        await run_self_check(engine, settings, load_voices)
    except VoiceError as error:
        return Finding("note", f"{engine.title} cannot check itself: {error}")
    record = check.record
    text = f"failed its self-check: {record.problem}" if record.problem else "passed its self-check"
    if record.raised:
        text += f"; it uses a higher precision in {_count(len(record.raised), 'layer')}"
    if record.problem and not check.refuses:
        text += "; it speaks anyway"
    if record.speech and record.speech.not_run:
        text += f" (not run: {'; '.join(record.speech.not_run)})"
    verdict: Any = "FAIL" if check.refuses else "note" if record.problem else "ok"
    return Finding(verdict, f"{engine.title} {text}")


def _still_to_download(engine: Engine, missing: list[RemoteFile]) -> Iterator[Finding]:
    yield from _damaged(missing)
    free = shutil.disk_usage(next(p for p in missing[0].path.absolute().parents if p.exists())).free
    needed = space_needed(missing)
    yield Finding(
        "note" if free >= needed else "FAIL",
        f"{engine.title} is not downloaded yet: that needs {needed / 1e9:.1f} GB of disk space, "
        f"and {free / 1e9:.1f} GB is free",
    )


def _damaged(missing: list[RemoteFile]) -> Iterator[Finding]:
    for file in missing:
        if file.path.exists():
            yield Finding("FAIL", f"{file.path} is damaged; delete it, and it is downloaded again")


def _speed(engine: Engine, factor: float) -> Finding:
    text = f"{engine.title} takes {factor:.2f} s for each second of speech"
    if factor < 1:
        return Finding("ok", f"{text}, so it keeps up")
    advice = "" if engine.abilities.light else f"; --engine {LIGHTEST} is faster"
    return Finding("note", f"{text}, so it will pause between sentences{advice}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
