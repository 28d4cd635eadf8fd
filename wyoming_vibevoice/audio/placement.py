"""Where the samples of one part come to lie in the audio chain's output."""

from wyoming_vibevoice.audio import SAMPLE_RATE


class Placement:
    """The chain keeps it up to date. All but `pushed` count samples at the output's rate."""

    def __init__(self, origin: int, rate: int, speed: float) -> None:
        self.origin = origin
        self.pushed = 0
        self.trimmed = 0  # from its start
        self.length = 0  # so far
        self._rate, self._speed = rate, speed
        # Of one speed each: the first input sample, its place before trimming, and the scale.
        self._stretches = [(0, 0.0, rate / SAMPLE_RATE / speed)]

    def next(self, origin: int) -> "Placement":
        return Placement(origin, self._rate, self._speed)

    def set_speed(self, speed: float) -> None:
        self._speed = speed
        stretch = self.pushed, self._untrimmed(self.pushed), self._rate / SAMPLE_RATE / speed
        if self._stretches[-1][0] == self.pushed:
            self._stretches.pop()
        self._stretches.append(stretch)

    def has_reached(self, sample: int) -> bool:
        return self.length > max(0, self._untrimmed(sample) - self.trimmed)

    def of(self, sample: int) -> int:
        """One that was trimmed gets the nearest that was not."""
        kept = round(self._untrimmed(sample)) - self.trimmed
        return self.origin + max(0, min(kept, self.length - 1))

    def _untrimmed(self, sample: int) -> float:
        start, at, scale = next(each for each in reversed(self._stretches) if each[0] <= sample)
        return at + (sample - start) * scale
