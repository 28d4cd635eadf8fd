"""Scores the detection of a text's language on the replies in OHF-Voice/intents' tests.

Each different reply is a request that names neither voice nor language, to a server whose default
voice is English and which offers Piper's languages. Replies in other languages are left out,
and two Chinese characters count as a word. Nothing is spoken.
"""

import argparse
import asyncio
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.files.voices import base_language
from wyoming_vibevoice.settings import make_settings
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.service import SpeechService

LONG_WORDS = 5
WANTED_SHARE = 0.9
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")  # unspaced, two signs make one


def replies_in(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from replies_in(item)
    elif isinstance(node, dict):
        said = node.get("response") or []
        yield from map(str, said if isinstance(said, list) else [said])
        yield from replies_in(node.get("tests"))


def read_replies(tests: Path) -> set[tuple[str, str]]:
    """Each with its language."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return {
        (base_language(path.relative_to(tests).parts[0]), " ".join(reply.split()))
        for path in tests.glob("*/**/*.yaml")
        for reply in replies_in(yaml.load(path.read_bytes(), loader))
    }


async def language_given(service: SpeechService, text: str) -> str:
    feed, request = TextFeed(), SpeechRequest.of(service.settings)
    feed.write(text)
    feed.end()
    candidates = service.resolver.choose(service.resolver.last_listed)
    try:
        found = await service.languages.request_for(feed, request, candidates)
    except VoiceError:
        return "refused"
    return base_language(found.language or "en")


async def score(replies: set[tuple[str, str]], show: bool) -> bool:
    long, right, misled, english = Counter[str](), Counter[str](), 0, Counter[bool]()
    async with SpeechService(make_settings({"engine": "piper", "cache": False})) as service:
        await service.pool.wait_for_voices()
        voices = await service.resolver.voices()
        offered = {base_language(tag) for voice in voices for tag in voice.languages}
        for language, text in sorted(replies):
            is_long = len(_WORD.findall(text)) >= LONG_WORDS
            if language not in offered or not (is_long or language == "en"):
                continue
            given = await language_given(service, text)
            given = language if {given, language} == {"nb", "no"} else given  # both are Norwegian
            if language == "en":
                english[given == "en"] += 1
            else:
                long[language] += 1
                right[language] += given == language
                misled += given not in (language, "en")
            if show and given != language:
                print(f"{language} as {given}: {text}")
    for language, count in long.items():
        print(f"{language:4}{right[language]:5} of {count}")
    share = right.total() / max(1, long.total())
    print(f"{right.total()} of {long.total()} long replies in {len(long)} other languages")
    print(f"got their own ({share:.1%}), {misled} got a third one, and the rest stayed English.")
    print(f"{english[False]} of {english.total()} English replies of any length left English.")
    return share >= WANTED_SHARE and not english[False]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", type=Path, help="the folder `tests` of that repository")
    parser.add_argument("--show", action="store_true", help="print each reply that is missed")
    arguments = parser.parse_args()
    if not (replies := read_replies(arguments.tests)):
        parser.error(f"{arguments.tests} holds no replies")
    return 0 if asyncio.run(score(replies, arguments.show)) else 1


if __name__ == "__main__":
    sys.exit(main())
