"""Microsoft's loop with nothing added: what `say --raw` runs and the reference outputs record."""

from collections.abc import Iterator, Sequence

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.model.network.config import WINDOW_FRAMES, WINDOW_TOKENS
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation, checked


def reference_loop(
    batch: Batch, generation: Generation, tokens: Sequence[int], sampling: Sampling
) -> Iterator[Samples]:
    """Read five tokens, or what is left; make six frames; repeat until the end of speech."""
    while generation.fits(batch.positions):
        reads = generation.frames % WINDOW_FRAMES == 0
        window = tokens[generation.tokens : generation.tokens + WINDOW_TOKENS] if reads else []
        generation.order_frame(window, sampling)
        batch.make([generation])
        [[frame]] = batch.fetch([generation])
        while batch.capture_next():  # nobody else is in this batch
            pass
        if generation.ended:
            return
        yield checked(frame)
    raise LimitError("the speech does not fit the model's context; leave out --raw")
