"""For engines that speak a sentence at a time."""

from collections.abc import AsyncIterator

from wyoming_vibevoice.text import Piece


async def next_sentence(text: AsyncIterator[Piece], start: str = "") -> str:
    """With its spaces, so that the lengths add up to the text's. Empty once the text has ended."""
    sentence = start
    async for piece in text:
        sentence += piece.text
        if piece.ends_sentence and sentence:
            break
    return sentence
