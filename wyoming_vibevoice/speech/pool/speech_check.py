"""Has an engine say a few fixed sentences, and judges whether they are speech.

One bad take is a matter of the seed, so only a majority of them fails the engine.
"""

import asyncio
from contextlib import aclosing
from typing import Any

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence, to_pcm
from wyoming_vibevoice.audio.barge_in import BargeIn
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.audio.wav import wav_header
from wyoming_vibevoice.engines import Boundary, Engine
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.engines.self_check import SpeechResult
from wyoming_vibevoice.errors import RemoteError, RequestError, SpeechError, UnavailableError
from wyoming_vibevoice.files.stock_phrases import stock_phrases
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.estimates import expected_s
from wyoming_vibevoice.speech.pool.probe import say
from wyoming_vibevoice.speech.screening import flaw_of
from wyoming_vibevoice.speech.validation import transcript_errors

SENTENCES = 3
LEAST_SPEECH = 0.15  # that the detector hears, of the expected length
MOST_ERRORS = 0.5  # of the letters
SENTENCE_S = 300.0  # enough for the slowest of machines

_SAMPLING = Sampling(5, None, "ode")  # not the user's, since the result outlasts a change of those
_DETECTOR_SAMPLES = SAMPLE_RATE // 10
_NO_DETECTOR = "the speech detector, which needs the [vad] extra and, on Intel or AMD, AVX2"
_NO_STT = "the optional speech-to-text test, as the stt setting names no server"
_STT_FAILED = "the speech-to-text test, as its server gave no answer"


def check_sentences(language: str) -> list[str]:
    """The longest of Home Assistant's stock replies that begin with different words."""
    phrases = sorted(stock_phrases(language) or stock_phrases("en"), key=len)
    distinct = sorted({phrase.split()[0]: phrase for phrase in phrases}.values(), key=len)
    return [phrase + "." * phrase[-1].isalnum() for phrase in distinct[-SENTENCES:]]


async def check_speech(
    engine: Engine, voice: Voice, settings: Settings
) -> tuple[SpeechResult, bytes]:
    """With a WAV file of what was said."""
    language, sentences, parts, not_run = voice.languages[0], [], [], set[str]()
    for seed, text in enumerate(await asyncio.to_thread(check_sentences, language)):
        request = SpeechRequest.of(settings, seed=seed, sampling=_SAMPLING, fresh=True)
        samples, unfinished = await _say(engine, voice, request, text)
        figures = await asyncio.to_thread(_measure, samples, text, unfinished)
        if figures["speech_s"] is None:
            not_run.add(_NO_DETECTOR)
        if not settings.stt:
            not_run.add(_NO_STT)
        elif not (figures["problem"] or _STT_FAILED in not_run):
            try:
                figures |= _understood(
                    text, await transcribe(settings.stt, samples, language), voice
                )
            except RemoteError:
                not_run.add(_STT_FAILED)
        sentences.append(figures)
        parts += [samples, silence(0.5)]
    problems = [each["problem"] for each in sentences if each["problem"]]
    problem = None
    if 2 * len(problems) > len(sentences):
        causes = " or ".join(dict.fromkeys(problems))
        problem = f"{len(problems)} of {len(sentences)} test sentences were {causes}"
    name = voice.name if voice.downloads else f"one of the user's own ({language})"
    pcm = to_pcm(np.concatenate(parts))
    result = SpeechResult(not problem, problem, name, sentences, sorted(not_run))
    return result, wav_header(len(pcm)) + pcm


async def _say(
    engine: Engine, voice: Voice, request: SpeechRequest, text: str
) -> tuple[Samples, str | None]:
    """The audio, and what went wrong if the engine did not end it by itself."""
    outputs = say(engine, text, voice, request)
    audio, unfinished = [silence(0)], None
    try:
        async with asyncio.timeout(SENTENCE_S), aclosing(outputs):
            async for output in outputs:
                if not isinstance(output, Boundary):
                    audio.append(output)
                elif not output.faithful:
                    unfinished = "cut off because the model did not stop"
    except TimeoutError:
        raise UnavailableError(f"it did not finish a test sentence in {SENTENCE_S:g} s") from None
    except SpeechError as error:
        if type(error) is not SpeechError:  # its kinds are about the voice file or the machine
            raise
        unfinished = f"failures ({error})"
    return np.concatenate(audio), unfinished


def _measure(samples: Samples, text: str, unfinished: str | None) -> dict[str, Any]:
    speech_s, lufs = _speech_s(samples), loudness(samples)
    problem = unfinished or flaw_of(samples, text)
    if not problem and speech_s is not None and speech_s < LEAST_SPEECH * expected_s(text):
        problem = "not speech"
    return {
        "text": text,
        "problem": problem,
        "ended": not unfinished,
        "length_s": round(len(samples) / SAMPLE_RATE, 2),
        "lufs": None if lufs is None else round(lufs, 1),
        "speech_s": speech_s,
    }


def _speech_s(samples: Samples) -> float | None:
    try:
        detector = BargeIn(SAMPLE_RATE)
    except RequestError:
        return None
    starts = range(0, len(samples), _DETECTOR_SAMPLES)
    heard = sum(detector.push(to_pcm(samples[at : at + _DETECTOR_SAMPLES])) for at in starts)
    return heard * _DETECTOR_SAMPLES / SAMPLE_RATE


def _understood(text: str, heard: str, voice: Voice) -> dict[str, Any]:
    """A poor accent in an experimental language is no sign of a broken engine."""
    errors = round(transcript_errors(text, heard), 2)
    problem = "not understood" if errors > MOST_ERRORS and not voice.experimental else None
    return {"problem": problem, "heard": heard[: 4 * len(text)], "errors": errors}
