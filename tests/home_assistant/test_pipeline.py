"""A whole voice pipeline in a real Home Assistant, with our server installed from its wheel.

A spoken question goes to Whisper, a scripted agent streams the answer, and our server says it.
The question is no recording of a person: Piper makes it at test time.
"""

import asyncio
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import jiwer
import numpy as np
import pytest
import soxr
from piper import PiperVoice, SynthesisConfig
from yarl import URL

from tests.home_assistant.assist import RATE, open_assist
from tests.home_assistant.installed import install_wheel, serving
from tests.home_assistant.playback import Playback
from wyoming_vibevoice.engines.remote.transcriber import transcribe

# A first run may have to wait for Home Assistant to be installed.
pytestmark = pytest.mark.timeout(600)

PRECISIONS = ["auto", "int4"]
MODEL, VOICE = os.environ.get("PIPELINE_MODEL"), os.environ.get("PIPELINE_VOICE")

QUESTION = "Is the front door locked?"
# Home Assistant streams an answer only once it has over 60 characters.
BEGINNING = "Yes, the front door is locked. All of the windows are closed as well. The"
ENDING = " light in the kitchen is still on. Please turn it off before you go to bed."
ANSWER = BEGINNING + ENDING
FRAME_S = 3200 / 24_000
WORD_S = 0.1  # a slow LLM
PATIENCE_S = 120
# A busy test machine must not look like a slow engine.
UNHURRIED = ["--no-pacing", "--fallback-after-s=60", "--threads=1"]


@dataclass
class Exchange:
    playback: Playback
    first_word_at: float
    report: dict  # the server's own, of its reply


def words(text):
    return " ".join(re.findall(r"[a-z]+", text.lower()))


def pieces(text):
    return re.findall(r"\s*\S+", text)


async def answer_in_two_parts(home, playback):
    """The ending waits for audio, which proves streaming however slow the machine is."""
    await home.do("write", pieces=pieces(BEGINNING))
    try:
        await asyncio.wait_for(playback.started.wait(), PATIENCE_S)
    except TimeoutError:
        raise AssertionError("no audio came while the agent was still answering") from None
    await home.do("write", pieces=[*pieces(ENDING), None])


async def answer_word_by_word(home, _playback):
    for piece in pieces(ANSWER):
        await home.do("write", pieces=[piece])
        await asyncio.sleep(WORD_S)
    await home.do("write", pieces=[None])


@pytest.fixture(scope="module")
def venv(booted, tmp_path_factory):
    """`booted` comes first, since its set-up brings the installer."""
    return install_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def question(piper_files):
    """As PCM. Without Piper's noise, Whisper is given the same clip in every run."""
    voice = PiperVoice.load(next(path for path in piper_files if path.suffix == ".onnx"))
    [clip] = voice.synthesize(QUESTION, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    samples = soxr.resample(clip.audio_float_array, clip.sample_rate, RATE)
    return (np.pad(samples, RATE // 4) * 16_000).astype("<i2").tobytes()


@pytest.fixture
def converse(home, venv, whisper, question, tmp_path):
    """Call it with the agent's way of answering and the server's flags, for a checked exchange."""

    async def add(uri):
        [entity] = await home.do("add", host="127.0.0.1", port=URL(uri).port)
        return entity

    async def run_pipeline(server, answer, voice):
        stt, agent, tts = await add(whisper), await home.do("prepare_agent"), await add(server.uri)
        async with open_assist(home) as assist, asyncio.TaskGroup() as tasks:
            url = await assist.ask(await assist.create_pipeline(stt, agent, tts, voice), question)
            playback = Playback()
            tasks.create_task(playback.fetch(url))
            assert words((await assist.event("intent-start"))["intent_input"]) == words(QUESTION)
            first_word_at = time.monotonic()
            tasks.create_task(answer(home, playback))
            await assist.event("run-end")
        assert await home.do("errors") == []
        return Exchange(playback, first_word_at, await only_report(server))

    async def converse(answer, *flags, voice=None):
        with serving(venv, f"--data-dir={tmp_path / 'data'}", "--no-render-ahead", *flags) as ours:
            exchange = await run_pipeline(ours, answer, voice)
        assert_whole(exchange)
        return exchange

    return converse


async def only_report(server):
    async with aiohttp.request("GET", URL(server.http) / "api/status") as response:
        [report] = (await response.json())["replies"]
    return report


def assert_whole(exchange):
    """The server had all of the text once, and the listener all of the server's audio."""
    report, sound = exchange.report, exchange.playback.sound
    assert (report["outcome"], report["chars"]) == ("done", len(ANSWER))
    assert len(sound.samples) / sound.rate == pytest.approx(report["audio_s"], abs=0.001)


@pytest.mark.parametrize("precision", PRECISIONS)
async def test_vibevoice_speaks_while_the_agent_is_still_answering(converse, tiny, precision):
    flags = ["--engine=vibevoice", f"--model={tiny}", f"--precision={precision}"]
    exchange = await converse(answer_in_two_parts, *flags, *UNHURRIED)
    assert exchange.report["engine"] == "vibevoice"
    # The stand-in makes noise for just over two frames a token, and each word or mark is a token.
    tokens = len(re.findall(r"\w+|[,.]", ANSWER))
    assert 2 <= exchange.playback.sound.loud_s / FRAME_S / tokens < 2.7


@pytest.mark.usefixtures("piper_data")
async def test_whisper_understands_pipers_answer(converse, whisper):
    exchange = await converse(answer_in_two_parts, "--engine=piper", *UNHURRIED)
    heard = await transcribe(whisper, exchange.playback.sound.samples.astype(np.float32), "en")
    # It may mishear four words. The shortest sentence, lost or said twice, would be six.
    assert jiwer.wer(words(ANSWER), words(heard)) < 0.15, heard


@pytest.mark.skipif(not MODEL, reason="it depends on speed; set PIPELINE_MODEL to a model folder")
@pytest.mark.parametrize("precision", PRECISIONS)
async def test_a_player_never_runs_dry(converse, precision, capsys):
    """For a quiet machine. PIPELINE_VOICE may name one of the folder's voices."""
    flags = ["--engine=vibevoice", f"--model={Path(MODEL).resolve()}", f"--precision={precision}"]
    exchange = await converse(answer_word_by_word, *flags, voice=VOICE)
    playback, report = exchange.playback, exchange.report
    first_audio_s = playback.started_at - exchange.first_word_at
    with capsys.disabled():
        print(
            f"\n{report['voice']}, precision {precision}: {report['audio_s']:.1f} s of audio."
            f"\nFirst audio {first_audio_s:.2f} s after the agent's first word, and"
            f" {report['first_audio_s']:.2f} s after the server had text."
            f"\nSmallest lead {playback.smallest_lead_s:.3f} s."
        )
    assert VOICE in (None, report["voice"])
    assert first_audio_s < WORD_S * len(pieces(ANSWER)), "the agent had finished by then"
    assert playback.smallest_lead_s >= 0
