"""The text that a command is given, as an argument or on standard input."""

import argparse
import asyncio
import codecs
import os
from collections.abc import AsyncIterator

from wyoming_vibevoice.errors import RequestError
from wyoming_vibevoice.speech.feed import check_length


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", help="the text; - reads standard input")
    parser.add_argument("--lang", help="its language, such as de or en-GB (default: the voice's)")


def fragments(argument: str) -> AsyncIterator[str]:
    return _standard_input() if argument == "-" else _once(argument)


async def whole_text(argument: str) -> str:
    whole = ""
    async for fragment in fragments(argument):
        whole += fragment
        check_length(len(whole))
    return whole


async def _once(text: str) -> AsyncIterator[str]:
    try:
        text = text.encode(errors="surrogateescape").decode()  # as left by an ASCII locale
    except UnicodeError:
        raise RequestError("the text is not UTF-8") from None
    yield text


async def _standard_input() -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    try:
        while block := await _read_block():
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise RequestError("standard input is not UTF-8") from None
    except OSError as error:
        raise RequestError(f"cannot read standard input: {error.strerror}") from None


async def _read_block() -> bytes:
    """Wait in the event loop, where it can be cancelled; a thread would hold up the exit."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(0, readable.set)
    except PermissionError:  # a plain file, which cannot be watched and never keeps us waiting
        readable.set()
    try:
        await readable.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 1 << 16)
