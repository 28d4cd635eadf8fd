"""Test signals, and a way to run them through a chain."""

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.settings import Sound

FRAME = 3200


def tone(seconds, hz=220, peak=0.1):
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    return (peak * np.cos(2 * np.pi * hz * time)).astype(np.float32)


def noise(seconds, rms, seed=0):
    return np.random.default_rng(seed).normal(0, rms, round(seconds * SAMPLE_RATE)).astype("f4")


def room(seconds):
    """What the model makes in a pause."""
    return noise(seconds, 0.0007)


def joined(*pieces):
    return np.concatenate([np.zeros(0, np.float32), *pieces])


def in_frames(stage, samples):
    return joined(*(stage.push(samples[at : at + FRAME]) for at in range(0, len(samples), FRAME)))


def reply(*parts, **sound):
    chain = Chain(Sound(**sound))
    ended = [joined(in_frames(chain, part), chain.end_part()) for part in parts]
    return joined(*ended, chain.flush())


def largest_step(samples):
    return np.abs(np.diff(samples)).max()


def rms(samples):
    return np.sqrt(np.mean(np.square(samples)))
