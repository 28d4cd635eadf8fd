"""Speak one text into an audio file."""

import argparse
import asyncio
import signal
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.cli.audio_output import audio_output
from wyoming_vibevoice.cli.text_input import add_text_flags, fragments, whole_text
from wyoming_vibevoice.cli.voices import chosen_voice
from wyoming_vibevoice.engines import Take
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import SettingsError, VoiceError
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.casting import Wish
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.order import Manner
from wyoming_vibevoice.speech.speaker import Speaker


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_text_flags(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="its ending names the format; - is WAV on standard output",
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
    speaker = Speaker(settings, serving=False)
    wish = Wish(None, options.lang)
    with suppress(VoiceError):  # the engines say why they have none
        voice = await chosen_voice(speaker)
        if settings.voice or not options.lang:
            wish = Wish(voice.name, options.lang)
    sample_rate = SAMPLE_RATE if options.raw else settings.sound.sample_rate

    if this_task := asyncio.current_task():  # so that no half-written file stays behind
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this_task.cancel)
    with audio_output(options.output, sample_rate) as write:
        async with speaker:
            await speaker.roster.wait_for_engine()
            speak = _speak_raw if options.raw else _speak
            async with aclosing(speak(speaker, options.text, wish, options.seed)) as audio:
                async for samples in audio:
                    await asyncio.to_thread(write, samples)
    return 0


async def _speak(
    speaker: Speaker, text: str, wish: Wish, seed: int | None
) -> AsyncGenerator[Samples]:
    feed = TextFeed()

    async def write_feed() -> None:
        try:
            async for fragment in fragments(text):
                feed.write(fragment)
        except Exception as error:
            feed.end(error)
        else:
            feed.end()

    writing = asyncio.create_task(write_feed())
    try:
        async with aclosing(speaker.speak(feed, wish, Take(seed), Manner(live=False))) as audio:
            async for samples in audio:
                yield samples
    finally:
        writing.cancel()


async def _speak_raw(
    speaker: Speaker, text: str, wish: Wish, seed: int | None
) -> AsyncGenerator[Samples]:
    whole = await whole_text(text)
    engine, voice = speaker.engines[0], (await speaker.casting.cast(wish)).voices[0]
    assert isinstance(engine, VibeVoiceEngine)
    async for samples in engine.speak_raw(whole, voice, seed):
        yield samples
