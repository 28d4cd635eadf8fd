"""Time text preparation: for each streamed word, and on 100,000 characters against 10,000."""

import json
import re
import statistics
import time
from pathlib import Path

from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer

CASES = Path(__file__).parents[2] / "tests" / "data" / "text"
REPEATED = {
    "prose": "It is 21.5 °C in the **living room**, and the door was locked at 7:30. ",
    "digits": "1234567890",
    "*": "*",
    "<": "<",
    "no space": "abcdefghij",
}


def seconds_for_each(language: str, fragments: list[str]) -> list[float]:
    preparer, times = Preparer(load_language(language)), []
    for fragment in fragments:
        start = time.process_time()
        preparer.push(fragment)
        times.append(time.process_time() - start)
    return times


def word_rows() -> list[tuple[str, ...]]:
    rows = [("a streamed word", "mean", "99th percentile")]
    for path in sorted(CASES.glob("spoken-??.jsonl")):
        language, lines = path.stem[-2:], path.read_text(encoding="utf-8").splitlines()
        text = "\n".join(json.loads(line)["text"] for line in lines)
        words = re.findall(r"\s*\S{1,12}", text)
        seconds_for_each(language, words)  # patterns compile when first used
        times = seconds_for_each(language, words)
        figures = statistics.mean(times), statistics.quantiles(times, n=100)[-1]
        rows.append((language, *(f"{1000 * figure:.2f} ms" for figure in figures)))
    return rows


def growth_rows() -> list[tuple[str, ...]]:
    def best_s(unit: str, chars: int, step: int) -> float:
        text = (unit * chars)[:chars]
        fragments = [text[start : start + step] for start in range(0, chars, step)]
        return min(sum(seconds_for_each("en", fragments)) for _ in range(3))

    rows = [("100,000 characters", "whole", "against 10,000", "in fours", "against 10,000")]
    for name, unit in REPEATED.items():
        cells = []
        for step in (100_000, 4):
            short_s, long_s = best_s(unit, 10_000, step), best_s(unit, 100_000, step)
            cells += [f"{long_s:.2f} s", f"{long_s / short_s:.1f}x"]
        rows.append((name, *cells))
    return rows


if __name__ == "__main__":
    print_table(word_rows())
    print()
    print_table(growth_rows())
