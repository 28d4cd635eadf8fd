"""The cases in tests/data/text. A language model wrote and labelled them; no native speaker has."""

import json
import re
from pathlib import Path

from wyoming_vibevoice.text.characters import clean
from wyoming_vibevoice.text.language import FOLDER, load_language
from wyoming_vibevoice.text.preparer import Preparer, sentences

LANGUAGES = sorted(path.stem for path in FOLDER.glob("??.toml"))
_IGNORED = re.compile(r"""[\s\-‐–—"'’“”„«».,;:!?¿¡()…、。！？，；：「」]""")


def read_cases(kind):
    for path in sorted((Path(__file__).parents[1] / "data" / "text").glob(f"{kind}-*.jsonl")):
        source = path.stem.partition("-")[2]
        for line in path.read_text(encoding="utf-8").splitlines():
            yield {"lang": source, "source": source} | json.loads(line)


def prepare(text, lang="en"):
    return list(sentences(text, Preparer(load_language(lang))))


def say(text, lang="en"):
    return " ".join(spoken for _, spoken in prepare(text, lang))


def is_accepted(spoken, accept):
    """An accepted reading may have alternatives: "one hundred {and|} five"."""
    braces = str.maketrans({"{": "(?:", "}": ")"})
    patterns = (_IGNORED.sub("", reading.casefold()).translate(braces) for reading in accept)
    return any(re.fullmatch(p, _IGNORED.sub("", spoken.casefold())) for p in patterns)


def without_decoration(written):
    return " ".join("".join(map(clean, written)).replace("*", "").split())
