"""Microsoft's loop with nothing added: what `say --raw` runs and the reference outputs record."""

from collections.abc import Iterator, Sequence

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.model.generation import Generation
from wyoming_vibevoice.model.passages import WINDOW_FRAMES, WINDOW_TOKENS


def reference_loop(generation: Generation, tokens: Sequence[int]) -> Iterator[Samples]:
    while True:
        windows_read, frame_in_window = divmod(generation.frames, WINDOW_FRAMES)
        start = windows_read * WINDOW_TOKENS
        window = [] if frame_in_window else tokens[start : start + WINDOW_TOKENS]
        if len(window) >= generation.free_positions:
            raise LimitError("the speech does not fit the model's context; leave out --raw")
        if generation.advance(window):
            return
        generation.sample()
        yield from generation.decode()
