"""Makes and decodes frames for many generations at once: from their orders to the stages."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.model.network.backend import Capture
from wyoming_vibevoice.model.network.config import WINDOW_TOKENS
from wyoming_vibevoice.model.network.solvers import IDLE_STEP
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.clock import StageClock
from wyoming_vibevoice.model.runtime.generation import FrameOrder, Generation
from wyoming_vibevoice.model.runtime.graphs import Graphs
from wyoming_vibevoice.model.runtime.slots import KEPT_LATENTS, Slots

_FEW_READERS = 4  # a stream reads text in one step of six, so mostly under a quarter of them do


class Batch:
    """With a `capture`, shapes are rounded up to a few sizes; the padding works on a spare slot.

    A call that fails has changed nothing, so it may be repeated with fewer generations.
    """

    def __init__(
        self, network: Network, size: int, positions: int, capture: Capture | None = None
    ) -> None:
        self.config, self.size, self.positions = network.config, size, positions
        self.fixed_shapes = capture is not None
        self.slots = Slots(network, size + self.fixed_shapes, positions)
        self.graphs = Graphs(network.backend, capture)
        self.clock = StageClock(network.backend)
        self._network, self._backend = network, network.backend
        self._used_positions = [0] * size
        self._unfetched: list[Generation] = []  # whose `ended` is out of date

    def bucket(self, count: int) -> int:
        """The rows that `count` streams take."""
        if not self.fixed_shapes:
            return count
        return min(1 << (count - 1).bit_length(), self.size)

    def reader_buckets(self, speakers: int) -> list[int]:
        """With fixed shapes, the numbers of rows that text can take in a step of that bucket."""
        return sorted({0, -(-speakers // _FEW_READERS), speakers})

    def capture_next(self) -> bool:
        """Capture one shape that has run without a graph, while nobody waits. False if none has."""
        with self._backend.running():
            return self.graphs.capture_next()

    def make(self, generations: Sequence[Generation]) -> None:
        """Sample the frame that each has ordered. This does not wait for the device."""
        orders = {g: g.order for g in generations if g.order}
        with self._backend.running(), self.clock("stacks"):
            self._advance(orders)
        with self._backend.running(), self.clock("diffusion head"):
            self._sample(orders)
        for generation, order in orders.items():
            generation.tokens += len(order.window)
            generation.frames += 1
            generation.order = None
        self._unfetched += orders
        self.clock.frames += len(orders)

    def fetch(self, generations: Sequence[Generation]) -> Samples:
        """The frames that each holds, which must be equally many: (streams, frames, samples).

        It also sets `ended` for all just made. This is a frame's one wait for the device.
        """
        shape = (len(generations), generations[0].held if generations else 0)
        if not (generations or self._unfetched):
            return np.zeros((*shape, 0), np.float32)
        wanted = [self.slots.end_logits]
        with self._backend.running(), self.clock("decoder"):
            if generations:
                rows = [
                    [g.slot, *(at % KEPT_LATENTS for at in range(g.decoded, g.frames))]
                    for g in generations
                ]
                streams = self._table(rows, self.bucket(len(rows)), len(rows[0]))
                wanted.append(self.graphs.run(self.slots.decode, streams)[: len(rows)].reshape(-1))
            fetched = self._backend.host(self._backend.xp.concat(wanted))
        end_logits, samples = fetched[: len(wanted[0])], fetched[len(wanted[0]) :]
        for generation in self._unfetched:
            generation.ended = generation.frames > 1 and bool(end_logits[generation.slot] > 0)
        self._unfetched = []
        for generation in generations:
            generation.decoded = generation.frames
        return samples.reshape(*shape, self.config.decoder.frame_samples)

    def _advance(self, orders: dict[Generation, FrameOrder]) -> None:
        speaking, reading, tokens, reach = [], [], [], 0
        for generation, order in orders.items():
            slot, (lower, upper, negative) = generation.slot, generation.positions
            if generation.frames:
                speaking.append([slot, (generation.frames - 1) % KEPT_LATENTS, upper, negative])
                upper += 1
            else:
                self.slots.begin(slot, generation.voice, self._used_positions[slot])
            if order.window:
                # What fills up a short window lands past the cache's end, and is overwritten.
                reading.append([slot, lower, upper, len(order.window) - 1])
                tokens.append([*order.window, *[0] * WINDOW_TOKENS][:WINDOW_TOKENS])
            used = max(lower, upper, negative) + WINDOW_TOKENS
            self._used_positions[slot], reach = used, max(reach, used)
        speakers, readers = len(speaking), len(reading)
        if self.fixed_shapes:
            speakers, reach = self.bucket(len(orders)), self.positions
            readers = next(rows for rows in self.reader_buckets(speakers) if rows >= readers)
        tokens += [[0] * WINDOW_TOKENS] * (readers - len(tokens))
        self.graphs.run(
            self.slots.advance,
            min(reach, self.positions),
            self._table(speaking, speakers, 4),
            self._table(reading, readers, 4),
            self._network.embed(np.array(tokens, np.int64).reshape(-1, WINDOW_TOKENS)),
        )

    def _sample(self, orders: dict[Generation, FrameOrder]) -> None:
        count, steps = self.bucket(len(orders)), max(len(order.plan) for order in orders.values())
        plans = np.tile(np.array(IDLE_STEP, np.float32), (count, steps, 1))
        noise = np.zeros((count, steps + 1, self.config.latent_width), np.float32)
        guidance = np.zeros((count, 2), np.float32)
        for row, order in enumerate(orders.values()):
            plans[row, : len(order.plan)], noise[row, : len(order.noise)] = order.plan, order.noise
            guidance[row] = order.guidance
        streams = self._table([[g.slot, g.frames % KEPT_LATENTS] for g in orders], count, 2)
        self.graphs.run(self.slots.sample, streams, plans, noise, guidance)

    def _table(self, rows: list[list[int]], count: int, columns: int) -> NDArray[np.int64]:
        """Rows that start with a slot, padded to `count` with rows for the spare one."""
        padding = [[self.size] + [0] * (columns - 1)] * (count - len(rows))
        return np.array(rows + padding, np.int64).reshape(count, columns)
