"""Speak one text into a WAV file."""

import argparse
import asyncio
import codecs
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import replace

from wyoming_vibevoice.audio import Samples, to_pcm
from wyoming_vibevoice.cli.wav_output import wav_output
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import RequestError, SettingsError
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.casting import Wish, find_voice
from wyoming_vibevoice.speech.feed import TextFeed, check_length
from wyoming_vibevoice.speech.speaker import Speaker


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", help="what to say; - reads standard input as it comes")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="the WAV file; - is standard output"
    )
    parser.add_argument("--seed", type=int, help="the same seed gives the same VibeVoice take")
    parser.add_argument(
        "--raw",
        action="store_true",
        help="VibeVoice's bare reference loop: no text preparation, passages or guards",
    )


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if options.seed is not None and options.seed < 0:
        raise SettingsError(f"--seed must not be negative (got {options.seed})")
    if options.raw:
        if settings.engine == "piper":
            raise SettingsError("--raw is VibeVoice's loop, and does not go with --engine piper")
        settings = replace(settings, engine="vibevoice")
    speaker = Speaker(settings)
    voices = await speaker.casting.voices()
    if settings.voice and voices and not find_voice(voices, settings.voice):
        names = ", ".join(voice.name for voice in voices)
        raise SettingsError(f"there is no voice {settings.voice!r}; there are {names}")
    default = speaker.casting.default_voice(voices)
    wish = Wish(default.name if default else None)

    with wav_output(options.output) as write:
        async with speaker:
            await speaker.roster.wait_for_engine()
            text = _standard_input() if options.text == "-" else _once(options.text)
            speak = _speak_raw if options.raw else _speak
            async with aclosing(speak(speaker, text, wish, options.seed)) as audio:
                async for samples in audio:
                    await asyncio.to_thread(write, to_pcm(samples))
    return 0


async def _speak(
    speaker: Speaker, text: AsyncIterator[str], wish: Wish, seed: int | None
) -> AsyncGenerator[Samples]:
    feed = TextFeed()

    async def write_feed() -> None:
        try:
            async for fragment in text:
                feed.write(fragment)
        except Exception as error:
            feed.end(error)
        else:
            feed.end()

    writing = asyncio.create_task(write_feed())
    try:
        async with aclosing(speaker.speak(feed, wish, seed)) as audio:
            async for samples in audio:
                yield samples
    finally:
        writing.cancel()


async def _speak_raw(
    speaker: Speaker, text: AsyncIterator[str], wish: Wish, seed: int | None
) -> AsyncGenerator[Samples]:
    whole = ""
    async for fragment in text:
        whole += fragment
        check_length(len(whole))
    engine, voice = await speaker.casting.cast(speaker.engines[0], wish)
    assert isinstance(engine, VibeVoiceEngine)
    async for samples in engine.speak_raw(whole, voice, seed):
        yield samples


async def _once(text: str) -> AsyncIterator[str]:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise RequestError("the text is not UTF-8") from None
    yield text


async def _standard_input() -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    try:
        while block := await _read_block():
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise RequestError("standard input is not UTF-8") from None
    except OSError as error:
        raise RequestError(f"cannot read standard input: {error.strerror}") from None


async def _read_block() -> bytes:
    """Wait in the event loop, where it can be cancelled; a thread would hold up the exit."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(0, readable.set)
    except PermissionError:  # a plain file, which cannot be watched and never keeps us waiting
        readable.set()
    try:
        await readable.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 1 << 16)
