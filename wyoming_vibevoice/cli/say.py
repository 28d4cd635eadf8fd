"""Speak one text into an audio file."""

import argparse
import asyncio
import signal
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext, suppress
from dataclasses import replace

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.cli.audio_output import audio_output, output_file
from wyoming_vibevoice.cli.subtitles import Subtitles
from wyoming_vibevoice.cli.text_input import add_text_flags, fragments, whole_text
from wyoming_vibevoice.cli.voices import chosen_voice
from wyoming_vibevoice.engines.registry import LOCAL
from wyoming_vibevoice.engines.request import MAX_INSTRUCTIONS_CHARS, SpeechRequest
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import SettingsError, VoiceError
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.events import Event
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.service import SpeechService


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_text_flags(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="its ending names the format; - is WAV on standard output",
    )
    parser.add_argument("--subtitles", metavar="FILE", help="also write these, as .vtt or .srt")
    parser.add_argument("--seed", type=int, help="the same seed gives the same audio")
    parser.add_argument(
        "--instructions", metavar="TEXT", help="how to say it, for a remote that takes them"
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="VibeVoice's bare reference loop: no text preparation, passages or guards",
    )


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if options.seed is not None and options.seed < 0:
        raise SettingsError(f"--seed must not be negative (got {options.seed})")
    if len(options.instructions or "") > MAX_INSTRUCTIONS_CHARS:
        raise SettingsError(f"--instructions may have {MAX_INSTRUCTIONS_CHARS:,} characters")
    if options.raw:
        if options.subtitles is not None:
            raise SettingsError("--raw prepares no text, and does not go with --subtitles")
        if (name := settings.engine) in LOCAL and name != VibeVoiceEngine.name:
            raise SettingsError(f"--raw is VibeVoice's loop, and does not go with --engine {name}")
        settings = replace(settings, engine=VibeVoiceEngine.name)
    service = SpeechService(settings, serving=False)
    request = SpeechRequest.of(
        settings,
        language=options.lang,
        seed=options.seed,
        instructions=options.instructions,
        live=False,
        words=options.subtitles is not None,
    )
    with suppress(VoiceError):  # the engines say why they have none
        voice = await chosen_voice(service)
        if not settings.preset(settings.voice) and (settings.voice or not options.lang):
            request = replace(request, voice=voice.name)
    sample_rate = SAMPLE_RATE if options.raw else settings.sound.sample_rate

    if this_task := asyncio.current_task():  # so that no half-written file stays behind
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this_task.cancel)
    subtitles = Subtitles(options.subtitles, sample_rate) if request.words else None
    feed = TextFeed()
    with output_file(options.subtitles) if subtitles else nullcontext() as captions:
        # The audio is in place first, so that it is kept if the subtitles cannot be written.
        with audio_output(options.output, sample_rate) as write:
            async with service:
                await service.pool.wait_for_engine()
                if options.raw:
                    events = _speak_raw(service, options.text, request)
                else:
                    events = _speak(service, feed, options.text, request)
                async with aclosing(events):
                    async for event in events:
                        if subtitles:
                            subtitles.add(event)
                        if isinstance(event, np.ndarray):
                            await asyncio.to_thread(write, event)
        if subtitles and captions:
            captions.write(subtitles.of(feed.written(0, feed.chars)).encode())
    return 0


async def _speak(
    service: SpeechService, feed: TextFeed, text: str, request: SpeechRequest
) -> AsyncGenerator[Event]:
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
        async with aclosing(service.reply(feed, request).events()) as events:
            async for event in events:
                yield event
    finally:
        writing.cancel()


async def _speak_raw(
    service: SpeechService, text: str, request: SpeechRequest
) -> AsyncGenerator[Event]:
    whole = await whole_text(text)
    engine, voice = (
        service.engines[0],
        (await service.resolver.resolve(request.voice, request.language)).voices[0],
    )
    assert isinstance(engine, VibeVoiceEngine)
    async for samples in engine.speak_raw(whole, voice, request.seed):
        yield samples
