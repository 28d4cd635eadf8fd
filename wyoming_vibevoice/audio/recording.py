"""A whole take, as it is stored."""

from dataclasses import dataclass

from wyoming_vibevoice.audio import Samples


@dataclass(frozen=True, eq=False)
class Recording:
    samples: Samples
    # Where one generation ended and the next began: the sample, and the characters spoken by then.
    joins: tuple[tuple[int, int], ...] = ()
    starts: tuple[int, ...] = ()  # the sample at which each piece begins, if its engine told
