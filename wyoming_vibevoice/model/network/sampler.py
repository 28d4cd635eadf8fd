"""Samples a latent for each stream, with classifier-free guidance and each stream's own plan."""

from wyoming_vibevoice.model.network.backend import Array
from wyoming_vibevoice.model.network.head import DiffusionHead

_TINY = 1e-20  # for a prediction of all zeros


def sample(
    head: DiffusionHead, conditions: Array, plans: Array, noise: Array, guidance: Array
) -> Array:
    """The result is (streams, latent width).

    `conditions` is (streams, positive and negative, width), `plans` is (streams, steps, fields of
    `solvers.Step`), `noise` is (streams, steps + 1, latent width) and `guidance` is
    (streams, cfg and rescale).
    """
    xp = head.backend.xp
    modulations = head.modulate(conditions, xp.asarray(plans[..., 0].T, dtype=xp.int64))
    weights = xp.moveaxis(plans[..., 1:, None], 0, 2)  # (steps, fields, streams, 1)
    x, *step_noises = noise.swapaxes(0, 1)
    cfg, rescale = guidance[:, :1], guidance[:, 1:]
    kept = 1 - rescale
    last_estimate = x  # the first step gives it no weight
    for modulation, step, step_noise in zip(modulations, weights, step_noises, strict=True):
        alpha, sigma, of_x, of_estimate, of_last, of_noise = step
        both = head(xp.concat([x, x], axis=1).reshape(2 * len(x), -1), modulation)
        positive, negative = both[::2], both[1::2]
        guided = negative + cfg * (positive - negative)
        # Strong guidance makes long speech swell, unless it is scaled back to the level without.
        spread = xp.std(xp.stack([positive, guided]), axis=2, keepdims=True) + _TINY
        estimate = alpha * x - sigma * guided * (kept + rescale * spread[0] / spread[1])
        x = of_x * x + of_estimate * estimate + of_last * last_estimate + of_noise * step_noise
        last_estimate = estimate
    return x
