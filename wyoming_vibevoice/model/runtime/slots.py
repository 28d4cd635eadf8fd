"""The arrays of every stream, allocated once, and the three stages of a frame on them.

A stage is told whom to work on by arrays of indices, and never asks the device a question. So
what it does depends on the shapes of its arguments alone, and it can be captured as a graph.
"""

from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.backend import Array, Span
from wyoming_vibevoice.model.network.sampler import sample
from wyoming_vibevoice.model.network.vibevoice import Network

KEPT_LATENTS = 8  # of each stream, in a ring; more than ever wait for the decoder


class Slots:
    """Slot s has the upper stack's caches 2s and 2s + 1, for the positive and negative branch."""

    def __init__(self, network: Network, count: int, positions: int) -> None:
        config, backend = network.config, network.backend

        def zeros(*shape: int) -> Array:
            return backend.xp.zeros(shape, dtype=backend.xp.float32, device=backend.device)

        self._network = network
        self._lower = backend.new_caches(config.lower, count, positions)
        self._upper = backend.new_caches(config.upper, 2 * count, positions)
        self._histories = zeros(count, network.decoder.history_size)
        self.conditions = zeros(count, 2, config.upper.width)
        self.latents = zeros(count, KEPT_LATENTS, config.latent_width)
        self.end_logits = zeros(count)  # of the frame last fed back

    def begin(self, slot: int, voice: VoicePrefix, used_positions: int) -> None:
        self._lower.begin(slot, voice.lower, used_positions)
        self._upper.begin(2 * slot, voice.upper, used_positions)
        self._upper.begin(2 * slot + 1, voice.negative, used_positions)
        self.conditions[slot, 1:] = voice.negative_condition
        self._histories[slot] = 0

    def advance(self, reach: int, speaking: Array, reading: Array, embedded: Array) -> None:
        """Feed back the last frame of some streams and read a window of some, in one pass.

        `speaking` has rows of: slot, place in the ring, positive position, negative position.
        `reading` has rows of: slot, lower position, upper position, index of the last token.
        `embedded` is (readers, window, width). No position is as high as `reach`.
        """
        network, rows, spans = self._network, [], []
        xp, device = network.backend.xp, network.backend.device
        speakers, places, speech_at = speaking[:, 0], speaking[:, 1], speaking[:, 2:]
        readers, lower_at, upper_at, last_tokens = reading.T
        if len(speakers):
            speech = network.speech_inputs(self.latents[speakers, places])
            rows.append(xp.concat([speech, speech], axis=1).reshape(2 * len(speech), -1))
            caches = xp.stack([2 * speakers, 2 * speakers + 1], axis=1).reshape(-1)
            spans.append(Span(caches, speech_at.reshape(-1, 1)))
        if len(readers):
            offsets = xp.arange(embedded.shape[1], device=device)
            lower = Span(readers, lower_at[:, None] + offsets)
            rows.append(network.text_inputs(embedded, self._lower, lower, reach))
            spans.append(Span(2 * readers, upper_at[:, None] + offsets))
        outputs = network.conditions(xp.concat(rows), self._upper, spans, reach)
        spoken, read = outputs[: 2 * len(speakers)], outputs[2 * len(speakers) :]
        if len(speakers):
            self.conditions[speakers] = spoken.reshape(len(speakers), 2, -1)
            self.end_logits[speakers] = network.end_logits(spoken[::2])
        if len(readers):
            each = xp.arange(len(readers), device=device)
            self.conditions[:, 0][readers] = read.reshape(embedded.shape)[each, last_tokens]

    def sample(self, streams: Array, plans: Array, noise: Array, guidance: Array) -> None:
        """`streams` has rows of: slot, place in the ring."""
        slots, places = streams.T
        head = self._network.head
        self.latents[slots, places] = sample(head, self.conditions[slots], plans, noise, guidance)

    def decode(self, streams: Array) -> Array:
        """`streams` has rows of: slot, then places in the ring. Gives (streams, samples)."""
        slots = streams[:, 0]
        histories = self._histories[slots]  # a copy, so that a failure changes nothing
        samples = self._network.decode(self.latents[streams[:, :1], streams[:, 1:]], histories)
        self._histories[slots] = histories
        return samples
