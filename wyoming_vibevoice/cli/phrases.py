"""List phrases, make takes and pin one. A running server follows at once."""

import argparse
import asyncio
from pathlib import Path

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.cli.audio_output import audio_output
from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.cli.voices import chosen_voice
from wyoming_vibevoice.errors import RequestError, SettingsError, SpeechError
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.phrases.takes import Takes
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.store.book import PhraseBook
from wyoming_vibevoice.store.cache import MAX_TAKES, TakeInfo

_ACTIONS = ("list", "add", "remove", "takes", "pin", "unpin", "clear-cache")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_ACTIONS)
    add("text", nargs="?", help="the phrase, as it is written; --voice says whose")
    add("take", nargs="?", type=int, help="for pin: a number that `takes` shows")
    add("--new", type=int, default=0, metavar="N", help="for takes: first make that many more")
    add("-o", "--output", type=Path, metavar="FOLDER", help="for takes: save them as WAV files")


async def run(settings: Settings, options: argparse.Namespace) -> int:
    action = options.action
    if (options.text is None) != (action in ("list", "clear-cache")):
        raise SettingsError(f"phrases {action} takes {'no' if options.text else 'a'} text")
    if (options.take is None) == (action == "pin"):
        raise SettingsError("pin, and only pin, takes the number of a take")
    if not 0 <= options.new <= MAX_TAKES:
        raise SettingsError(f"--new must be from 0 to {MAX_TAKES} (got {options.new})")
    service = SpeechService(settings, serving=False)
    try:
        await _do(action, service, options)
    finally:
        await service.close()
    return 0


async def _do(action: str, service: SpeechService, options: argparse.Namespace) -> None:
    book, cache = service.phrases.book, service.phrases.cache
    if action == "list":
        rows = [(p.voice, "pinned" if p.pinned else "", _printable(p.text)) for p in book.phrases()]
        print_table([("voice", "take", "phrase"), *rows])
        count, size = cache.size()
        print(f"The cache holds {count} recording(s) in {size / 1e6:.1f} MB.")
    elif action == "clear-cache":
        cache.clear()
        print("Cleared. Home Assistant has a cache of its own: call tts.clear_cache there.")
    elif action in ("remove", "unpin"):
        _forget(book, action, options.text, service.settings.default_voice)
    else:
        takes = await Takes.of(service, options.text, await chosen_voice(service))
        if action == "add":
            book.add(options.text, takes.voice.name)
        elif action == "pin":
            ids = {_number(take): take.id for take in await takes.listed()}
            await takes.pin(ids.get(options.take, options.take))
        else:
            await _show_takes(service, takes, options.new, options.output)


def _forget(book: PhraseBook, action: str, text: str, voice: str | None) -> None:
    """Its voice need not exist any more."""
    voices = [
        p.voice
        for p in book.phrases()
        if p.text == text.strip() and (p.pinned or action == "remove")
    ]
    if voice in voices:
        voices = [voice]
    if len(voices) > 1:
        raise RequestError(f"choose one with --voice: {', '.join(voices)}")
    forget = book.remove if action == "remove" else book.unpin
    if not forget(text, voice or next(iter(voices), "-")):
        what = "phrase" if action == "remove" else "pinned phrase"
        raise RequestError(f"there is no such {what}{f' for {voice}' if voice else ''}")


async def _show_takes(service: SpeechService, takes: Takes, new: int, folder: Path | None) -> None:
    await takes.gather()
    if new:
        service.pool.start()
        await service.pool.wait_for_engine()
    for _ in range(new):
        if await takes.make() is None:
            raise SpeechError("the cache did not keep the take")
    await takes.check()
    rows, recordings = [], {}
    if pinned := await takes.pinned():
        recordings["pinned"] = pinned
        rows.append(("pinned", f"{len(pinned.samples) / SAMPLE_RATE:.1f}", "", ""))
    for take in await takes.listed():
        recordings[str(_number(take))] = await takes.recording(take.id)
        seed = "" if take.seed is None else str(take.seed)
        rows.append((str(_number(take)), f"{take.seconds:.1f}", seed, _printable(take.heard or "")))
    print_table([("take", "seconds", "seed", "heard as"), *rows])
    if not rows:
        print("There is no recording (take) of this phrase yet. Add --new 3 to make three.")
    if folder:
        await asyncio.to_thread(_save, recordings, folder)


def _save(recordings: dict[str, Recording], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SpeechError(f"cannot write {folder}: {error.strerror}") from error
    for name, recording in recordings.items():
        with audio_output(str(folder / f"take-{name}.wav")) as write:
            write(recording.samples)


def _number(take: TakeInfo) -> int:
    """The end of its id, which is too long to type."""
    return take.id % 1_000_000


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
