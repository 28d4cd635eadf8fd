"""The sounds that need no file. Each is a few notes, made of sines."""

from typing import NamedTuple

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples


class Tune(NamedTuple):
    notes: tuple[tuple[float, float], ...]  # when each begins, in seconds, and its pitch in hertz
    note_s: float
    decay_s: float
    partials: tuple[tuple[float, float], ...]  # each one's ratio to the pitch, and its level


# All lie above 500 Hz, where a satellite's small speaker can play them.
TUNES = {
    "chime": Tune(((0, 784.0), (0.35, 622.3)), 0.95, 0.3, ((1, 1), (2, 0.3), (2.76, 0.12))),
    "alert": Tune(
        tuple((0.2 * n, (1174.7, 880.0)[n % 2]) for n in range(6)), 0.16, 1.0, ((1, 1), (3, 0.25))
    ),
    "done": Tune(((0, 523.3), (0.1, 659.3), (0.2, 784.0)), 0.45, 0.14, ((1, 1), (2, 0.2))),
}
_ATTACK_S = 0.005
_RELEASE = 0.25  # of a note


def synthesise(tune: Tune) -> Samples:
    time = np.arange(round(tune.note_s * SAMPLE_RATE)) / SAMPLE_RATE
    edges = np.minimum(time / _ATTACK_S, (time[-1] - time) / (_RELEASE * tune.note_s)).clip(0, 1)
    sound = np.zeros(round(tune.notes[-1][0] * SAMPLE_RATE) + len(time))
    for start_s, hertz in tune.notes:
        for ratio, level in tune.partials:
            # As in a bell, the higher a partial is, the sooner it dies away.
            envelope = level * edges * np.exp(-time * ratio / tune.decay_s)
            wave = np.sin(2 * np.pi * hertz * ratio * time)
            sound[round(start_s * SAMPLE_RATE) :][: len(time)] += envelope * wave
    peaking_at_half: Samples = (sound / (2 * np.abs(sound).max())).astype(np.float32)
    return peaking_at_half
