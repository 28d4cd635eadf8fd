"""Check trimming, screening and the end of speech on 100 of Home Assistant's replies.

The server is the real one. Its model is the tiny stand-in, made to speak with Piper's voice and
with the habits that are reported of the real weights.

It fails if a good take is rejected or loses any sound 6 dB over the noise floor, if a sample
changes without levelling (apart from the fades), if Whisper misses a first or last word that it has
in Piper's own audio, or if a bad take that screening should catch is heard or stored.
"""

import argparse
import asyncio
import hashlib
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from check_speech import words
from speaking_standin import Fault, Habits, SpeakingStandIn, piper_voice
from standin import write_standin
from takes_heard import ROOT, Heard, hear, serving, stock_replies

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence, to_pcm
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.speech.estimates import is_short

VOICE = "en-Ada_woman"
PACES = (1.0, 1.15, 1.3)  # so that speech trails the text by more or by less
TAKES_OF_A_FAULT = 8  # of short replies, and as many of longer ones


async def good_takes(standin: SpeakingStandIn, model: Path, **values: Any) -> list[Heard]:
    async with serving(model, model.parent, cache=False, threads=1, **values) as uri:
        return [
            await hear(uri, standin, VOICE, text, pace=PACES[number % len(PACES)])
            for number, text in enumerate(stock_replies())
        ]


def verdict(what: str, failures: list[Heard], of: int, *, counts: bool = True) -> bool:
    mark = ("FAIL" if failures else "ok") if counts else "note"
    print(f"{mark:4}  {what}: {len(failures)} of {of}")
    for heard in failures[:3] if counts else []:
        margins = f"{1000 * heard.before_s:.0f} ms before, {1000 * heard.after_s:.0f} ms after"
        print(f"        {heard.text!r}, {margins}, {heard.takes[0].habits}")
    return not (failures and counts)


def judge_good(plain: list[Heard], levelled: list[Heard]) -> bool:
    both = plain + levelled
    verdicts = [
        verdict("good takes rejected", [h for h in both if len(h.takes) > 1], len(both)),
        verdict("starts cut", [h for h in both if h.before_s < 0], len(both)),
        verdict("ends cut", [h for h in both if h.after_s < 0], len(both)),
        verdict("not sample-exact, unlevelled", [h for h in plain if not h.exact], len(plain)),
        verdict("over 0.2 s of silence first", [h for h in both if h.before_s > 0.2], len(both)),
    ]
    strays = [heard for heard in both if heard.take.habits.stray_after_s]
    verdict("stray syllables heard", [h for h in strays if h.extra_s], len(strays), counts=False)
    before_ms = 1000 * np.array([heard.before_s for heard in both])
    print(f"note  silence before the words: mean {before_ms.mean():.0f} ms")
    lufs = np.percentile([loudness(heard.samples) for heard in levelled], [0, 5, 50, 95, 100])
    print("note  loudness, least, p5, median, p95, most: " + ", ".join(f"{x:.1f}" for x in lufs))
    return all(verdicts)


@asynccontextmanager
async def whisper_server(name: str) -> AsyncIterator[str]:
    """In a process of its own, since it needs another release of `tokenizers`."""
    command = [sys.executable, ROOT / "script" / "tools" / "whisper_server.py", f"--model={name}"]
    env = os.environ | {"PYTHONPATH": str(ROOT / ".venv" / "peers" / "whisper")}
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, env=env)
    if not (ready := await process.stdout.readline()):
        sys.exit("error: Whisper did not start")
    try:
        yield ready.split()[-1].decode()
    finally:
        process.kill()
        await process.wait()


async def judge_words(replies: list[Heard], name: str, cache: Path) -> bool:
    """Whisper's own errors do not count: it must have had the word right in the untouched audio."""

    async def words_in(clip: Samples) -> list[str]:
        kept = cache / f"{hashlib.sha256(name.encode() + to_pcm(clip)).hexdigest()}.txt"
        if not kept.exists():
            kept.write_text(await transcribe(uri, clip, "en"), encoding="utf-8")
        return words(kept.read_text(encoding="utf-8")).split()

    # At the same place in its window, or it hears even the same samples differently.
    placed = [np.r_[silence(heard.span.start / SAMPLE_RATE), heard.samples] for heard in replies]
    async with whisper_server(name) as uri:
        untouched = [await words_in(heard.take.sound) for heard in replies]
        served = [await words_in(clip) for clip in placed]
    said = [words(" ".join(heard.take.sentences)).split() for heard in replies]
    verdicts = []
    for which, order in (("first", 1), ("last", -1)):
        known = [
            n for n in range(len(replies)) if untouched[n][::order][:1] == said[n][::order][:1]
        ]
        changed = [n for n in known if served[n][::order][:1] != said[n][::order][:1]]
        lost = [replies[n] for n in changed if not _has_edge(said[n], served[n], order)]
        verdicts.append(verdict(f"{which} words lost", lost, len(known)))
        for n in changed:
            print(f"note  {replies[n].text!r} was heard as {' '.join(served[n])!r}")
    return all(verdicts)


def _has_edge(said: list[str], heard: list[str], order: int) -> bool:
    """The outer half of the word, since Whisper may spell "added" as "add it".

    It may also hear a stray syllable as a further word.
    """
    edge = said[::order][0][::order]
    edge = edge[: (len(edge) + 1) // 2]
    return any(word[::order].startswith(edge) for word in heard[::order][:2])


async def judge_bad(standin: SpeakingStandIn, model: Path, data: Path, seed: int) -> bool:
    """Each fault is a reply's first take. The reply is then asked for again."""
    random, verdicts = np.random.default_rng(seed), []
    texts = {short: [t for t in stock_replies() if is_short(t) == short] for short in (True, False)}
    async with serving(model, data, threads=1) as uri:
        await hear(uri, standin, VOICE, "Good morning.")
        for fault in get_args(Fault):
            for short in (True, False):
                played, stored, failed = [], [], []
                for _ in range(TAKES_OF_A_FAULT):
                    text = texts[short].pop()
                    habits = replace(Habits.drawn(random), fault=fault, stray_after_s=None)
                    try:
                        heard = await hear(uri, standin, VOICE, text, habits)
                    except RuntimeError as error:  # with a fallback, that would have spoken
                        if "VibeVoice gave" not in str(error):
                            raise
                        failed.append(text)
                        continue
                    if len(heard.takes) > 1:
                        continue
                    if not (fault == "babble" and heard.whole and not heard.extra_s):
                        played.append(heard)
                    if not (await hear(uri, standin, VOICE, text)).takes:
                        stored.append(heard)
                what = f"{fault}, {'short' if short else 'longer'} replies"
                if failed:
                    print(f"note  {what}, a failure of the engine: {len(failed)}")
                catchable = fault != "late music"
                unheard = catchable and (short or fault in ("mute", "music"))
                verdicts.append(verdict(f"{what}, heard", played, TAKES_OF_A_FAULT, counts=unheard))
                verdicts.append(
                    verdict(f"{what}, stored", stored, TAKES_OF_A_FAULT, counts=catchable)
                )
    return all(verdicts)


async def main() -> int:
    parser = argparse.ArgumentParser("script/check-takes", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the habits (default: 1)")
    parser.add_argument("--piper", default="en_US-ljspeech-medium", help="default: %(default)s")
    parser.add_argument("--whisper", default="openai/whisper-base", help="default: %(default)s")
    parser.add_argument("--no-whisper", action="store_true", help="only compare the samples")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps audio and transcripts")
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        cache = options.cache or Path(folder)
        if not (model := cache / "tiny").exists():
            write_standin("tiny", model)
        piper = await piper_voice(cache, options.piper)
        with SpeakingStandIn(model, piper, options.seed, cache).installed() as standin:
            plain = await good_takes(standin, model, loudness="off", crossfade_ms=0)
            levelled = await good_takes(standin, model)
            verdicts = [judge_good(plain, levelled)]
            verdicts.append(await judge_bad(standin, model, Path(folder) / "data", options.seed))
        if not options.no_whisper:
            verdicts.append(await judge_words(levelled, options.whisper, cache))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
