"""Text to token ids, whole or as it arrives."""

import re
from collections.abc import Callable
from pathlib import Path

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.text.characters import is_unspaced

END_OF_TEXT = "\n"
# Ends at a letter or digit, or else before a space: the tokenizer never merges across either.
_SETTLED = re.compile(r".*(?:[^\W_]|\S(?= ))", re.DOTALL)
_OPEN_LETTERS = 4  # of Japanese or Chinese, that may yet be merged with what follows


class Tokenizer:
    def __init__(self, path: Path, vocabulary: int) -> None:
        from tokenizers import Tokenizer as TokenizerFile  # which the GPU checks do without

        try:
            self._compiled = TokenizerFile.from_file(path).compile()
        except Exception as error:  # the library raises plain Exception
            raise ModelError(f"cannot read {path}: {error}") from error
        if (size := self._compiled.get_vocab_size()) > vocabulary:
            raise ModelError(f"{path} has {size} tokens, but the model knows only {vocabulary}")

    def __call__(self, text: str) -> list[int]:
        # A user who writes "<|endoftext|>" means those characters.
        return self._compiled.encode(text, add_special_tokens=False, encode_special_tokens=True).ids


def split_settled(words: str) -> tuple[str, str]:
    """Split whole words into what later text cannot retokenise, and the punctuation after it.

    Punctuation merges with what follows it: ".\\n" is one token, and not that of ".".
    """
    settled = _SETTLED.match(words)
    end = settled.end() if settled else 0
    return words[:end], words[end:]


def split_open(words: str, tokenize: Callable[[str], list[int]]) -> tuple[str, str]:
    """Like `split_settled`, inside a sentence. Without spaces, a token can span two pieces."""
    if not is_unspaced(words[-1:]):
        return split_settled(words)
    whole = tokenize(words)
    for end in range(len(words) - _OPEN_LETTERS, 0, -1):
        if tokenize(words[:end]) + tokenize(words[end:]) == whole:
            return words[:end], words[end:]
    return "", words
