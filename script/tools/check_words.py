"""Measure the estimate of word times on Piper's speech, whose true times its model tells.

Fails if a median error is over 120 ms, or if a takeover would lose a word.
"""

import argparse
import asyncio
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.audio.pauses import Pauses
from wyoming_vibevoice.audio.tempo import Tempo
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.engines.piper_voice import LoadedPiperVoice
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.words.estimate import Estimate
from wyoming_vibevoice.speech.words.takeover import by_length, resume_at

MAX_MEDIAN_MS = 120
PASSAGE_SENTENCES = 8
# The estimate was fitted to other sentences. Keep it so.
SENTENCES = """
The freezer in the cellar has been open for several minutes.
I lowered the awning on the terrace, because it is getting hot outside.
Finished.
Your parcel was left with a neighbour, and you can collect it this evening.
Would you like me to switch off the radio too?
Strong winds are expected along the coast, with showers spreading inland after dark.
Somebody rang the bell while you were in the garden.
An octopus can squeeze through any gap that is larger than its beak.
Rinse the lentils well, cover them with stock, and simmer until they are soft.
I cannot find a lamp with that name.
The motorway is closed after an accident, but the old road is still clear.
Welcome home, and enjoy your evening.
Early printers borrowed their presses from the makers of wine.
The soil in the greenhouse is rather dry, so the tomatoes may need some water.
Which room do you mean?
The heating will start earlier tomorrow, since the night is going to be unusually cold.
After the orchestra had left the stage, nobody in the audience wanted to move.
Every window is shut.
The solar panels produced a little more than the house has used this week.
Your appointment is on Thursday; the dentist asks you to come early.
Glaciers carve their valleys so slowly that the change is invisible within a lifetime.
The vacuum cleaner is stuck again.
If the rain holds off, the washing should be dry before dinner.
The smoke detector chirped in the attic, but it only needs a new battery.
I have added butter and oranges to the list.
Venice stands on wooden piles and is slowly sinking into its lagoon.
Do you really want to unlock the garage from here?
The paper bin has to be at the roadside by early morning.
She searched the whole library for the letter, and then she found it in her coat.
Sorry, I did not understand the last part.
The oven has reached its temperature.
Although the power came back within a minute, some of the sensors are still offline.
""".strip().splitlines()


class Take(NamedTuple):
    words: list[str]
    samples: Samples
    starts: list[int]


def takes_by(path: Path) -> Iterator[Take]:
    synthesis = LoadedPiperVoice(path, threads=1, downloads=path.parent).synthesis()
    for sentence in SENTENCES:
        words = re.findall(r" \S+", f" {sentence}")
        yield Take(words, synthesis.say(sentence), list(synthesis.starts_of(words)))


def passages(takes: list[Take]) -> Iterator[Take]:
    """Sentences in one go, as VibeVoice gives them, with up to 0.3 s more between two."""
    random = np.random.default_rng(0)
    for first in range(0, len(takes), PASSAGE_SENTENCES):
        words, samples, starts = [], silence(0), []
        for take in takes[first : first + PASSAGE_SENTENCES]:
            words += take.words
            starts += [len(samples) + start for start in take.starts]
            samples = np.concatenate([samples, take.samples, silence(random.uniform(0, 0.3))])
        yield Take(words, samples, starts)


def errors_ms(take: Take, ahead_s: float | None) -> list[float]:
    """Each word is timed once `ahead_s` more of the audio is known, or all of it."""
    estimate, told = Estimate(pauses := Pauses()), list[int]()
    for start in range(0, len(take.samples), FRAME_SAMPLES):
        pauses.push(take.samples[start : start + FRAME_SAMPLES])
        if ahead_s is not None:
            latest = pauses.samples - ahead_s * SAMPLE_RATE
            told += [at for at in estimate.so_far(take.words)[len(told) :] if at <= latest]
    told += estimate.whole(take.words)[len(told) :]
    return [1000 * abs(a - b) / SAMPLE_RATE for a, b in zip(told, take.starts, strict=True)]


def repeats_s(take: Take, speed: float, *, flowing: bool) -> Iterator[tuple[float, float]]:
    """For a cut in each second: by the text's length alone, and with the estimate.

    It is negative if speech is lost.
    """
    tempo, segment, pauses = Tempo(speed), Segment.of("".join(take.words).strip()), Pauses()
    samples = np.concatenate([tempo.push(take.samples), tempo.flush()])
    for end in range(SAMPLE_RATE, len(samples), SAMPLE_RATE):
        pauses.push(samples[end - SAMPLE_RATE : end])
        heard_s = end / SAMPLE_RATE
        plain = by_length(segment, 0, heard_s) if flowing else 0
        best = resume_at(segment, 0, pauses, heard_s, 1.0, flowing=flowing)
        before, after = (take.starts[len(segment.pieces(0, place))] for place in (plain, best))
        yield heard_s - before / SAMPLE_RATE / speed, heard_s - after / SAMPLE_RATE / speed


def check(takes: list[Take]) -> bool:
    joined, passed = list(passages(takes)), True
    for name, these, ahead_s in [
        ("whole sentences", takes, None),
        ("whole passages", joined, None),
        ("passages, 2 s ahead", joined, 2.0),
        ("passages, 0.5 s ahead", joined, 0.5),
    ]:
        errors = [error for take in these for error in errors_ms(take, ahead_s)]
        median, p90, most = np.percentile(errors, [50, 90, 100])
        print(f"  {name}: median {median:.0f} ms, p90 {p90:.0f}, most {most:.0f}")
        passed &= bool(median < MAX_MEDIAN_MS)
    for name, these, speed in [
        *[("passages", joined, speed) for speed in (1.0, 0.75, 1.3)],
        *[("sentences", takes, speed) for speed in (1.0, 0.5)],
    ]:
        cuts = [cut for take in these for cut in repeats_s(take, speed, flowing=these is joined)]
        (before, after), lost = np.mean(cuts, axis=0), sum(after < 0 for _, after in cuts)
        print(
            f"  {len(cuts)} takeovers in {name} at speed {speed:g}: {lost} lose speech; "
            f"{after:.1f} s repeated on average, {before:.1f} s without the estimate"
        )
        passed &= not lost
    return passed


def main() -> int:
    parser = argparse.ArgumentParser("script/check-words", description=__doc__)
    parser.add_argument(
        "voices",
        nargs="*",
        default=["en_US-ljspeech-medium", "en_US-john-medium"],
    )
    parser.add_argument(
        "--downloads",
        type=Path,
        default=platformdirs.user_cache_path("wyoming-vibevoice"),
        help="where Piper's voices are kept between runs",
    )
    options, passed = parser.parse_args(), True
    files = PiperFiles(Catalogue(options.downloads, None))
    files.voices()  # `find` knows only what has been listed
    for name in options.voices:
        if not (voice := files.find(name)):
            parser.error(f"Piper has no voice {name}")
        asyncio.run(fetch(voice.downloads))
        model = next(file.path for file in voice.downloads if file.path.suffix == ".onnx")
        takes = list(takes_by(model))
        print(f"{name}, {sum(len(take.words) for take in takes)} words")
        passed &= check(takes)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
