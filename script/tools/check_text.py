"""Score the text rules on the test cases of NVIDIA's NeMo-text-processing, by language and kind.

NeMo accepts one wording, and many others mean the same. So a reading that differs is not yet
wrong: it is written to the review file, where you set its "meaning" to "same" or "wrong".
"""

import argparse
import hashlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.preparer import Preparer, spoken_form

HELD_OUT_SHARE = 0.3
OUTCOMES = ("same words", "same meaning", "wrong", "not judged")
VERDICTS = {"same": "same meaning", "wrong": "wrong", None: "not judged"}
SPOKEN_FIRST = {"de"}  # its lines are "spoken~written"
_IGNORED = re.compile(r"""[\s\-‐–—"'’“”„«».,;:!?¿¡()…、。「」\u0300-\u036f]""")

Review = dict[tuple[str, str, str], dict[str, object]]  # by language, text and reading


class Case(NamedTuple):
    language: str
    kind: str
    text: str
    expected: list[str]
    held_out: bool


def read_cases(folder: Path, seed: int) -> Iterator[Case]:
    """Which side a case is on depends on nothing but its line and the seed."""
    for path in sorted(folder.rglob("data_text_normalization/test_cases_*.txt")):
        language, kind = path.parents[1].name, path.stem.removeprefix("test_cases_")
        if not load_language(language) or "with_audio" in kind:  # those have another layout
            continue
        for line in dict.fromkeys(path.read_text(encoding="utf-8-sig").splitlines()):
            fields = line.split("~")
            text, *expected = reversed(fields) if language in SPOKEN_FIRST else fields
            if expected and text.strip():
                draw = hashlib.sha256(f"{seed}:{line}".encode()).digest()[0] / 256
                yield Case(language, kind, text, expected, draw < HELD_OUT_SHARE)


def read_review(path: Path) -> Review:
    review: Review = {}
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                entry = json.loads(line)
                review[entry["lang"], entry["text"], entry["said"]] = entry
                if entry["meaning"] not in VERDICTS:
                    raise ValueError('"meaning" must be "same", "wrong" or null')
        except (ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"{path}, line {number}: {type(error).__name__}: {error}") from None
    return review


def add_to_review(path: Path, entries: list[dict[str, object]]) -> None:
    """Verdicts are work, so the file is only ever added to."""
    unended = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    lines = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" * unended + lines)


def outcome(case: Case, review: Review) -> str:
    """Adds a new difference to the review. A verdict holds only for the reading it was given on."""
    said = spoken_form(case.text, Preparer(load_language(case.language)))
    if _letters(said) in map(_letters, case.expected):
        return "same words"
    new = {"meaning": None, "lang": case.language, "kind": case.kind, "text": case.text}
    new_entry = {**new, "said": said, "expected": case.expected}
    return VERDICTS[review.setdefault((case.language, case.text, said), new_entry)["meaning"]]


def rows(cases: list[Case], review: Review) -> Iterator[tuple[str, ...]]:
    kinds, languages, total = defaultdict(Counter), defaultdict(Counter), Counter()
    for case in cases:
        found = outcome(case, review)
        for counts in (kinds[case.language, case.kind], languages[case.language, "all"], total):
            counts[found] += 1
    yield ("language", "kind", "cases", *OUTCOMES, "wrong or not judged")
    for names, counts in (kinds | languages | {("all", "all"): total}).items():
        share = (counts["wrong"] + counts["not judged"]) / counts.total()
        yield (*names, str(counts.total()), *(str(counts[o]) for o in OUTCOMES), f"{share:.1%}")


def _letters(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKD", text.casefold()))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="script/check-text", description=__doc__)
    parser.add_argument("folder", type=Path, help="a checkout of NeMo-text-processing")
    parser.add_argument("--lang", nargs="+", metavar="CODE", help="only these languages")
    parser.add_argument(
        "--held-out",
        action="store_true",
        help="score the 30%% that are otherwise left out, so that no rule is fitted to them",
    )
    parser.add_argument("--seed", type=int, default=18, help="decides which cases are held out")
    parser.add_argument(
        "--review", type=Path, metavar="FILE", help="JSON lines; keep it outside the repository"
    )
    options = parser.parse_args(arguments)
    cases = [
        case
        for case in read_cases(options.folder, options.seed)
        if case.held_out == options.held_out and case.language in (options.lang or [case.language])
    ]
    if not cases:
        parser.error(
            f"{options.folder} has no LANGUAGE/data_text_normalization/test_cases_KIND.txt"
            " with cases in a language that is asked for and has rules"
        )
    review = read_review(options.review) if options.review else {}
    known = len(review)
    print_table(list(rows(cases, review)))
    if options.review:
        add_to_review(options.review, list(review.values())[known:])


if __name__ == "__main__":
    main()
