"""The whole network. It holds weights only; whatever belongs to a stream is an argument.

    tokens ─ lower stack ─ + text type ─┐                           ┌─ end of speech?
                                        ├─ upper stack ─ condition ─┤
    latent ─ connector ─ + speech type ─┘                           └─ head ─ next latent

    latents ─ decoder ─ samples

The upper stack has a second cache, which gets the latents and never the text. That gives the
negative condition, which guidance steers away from.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.network.backend import Array, Backend, Caches, Span
from wyoming_vibevoice.model.network.config import ModelConfig
from wyoming_vibevoice.model.network.decoder import Decoder
from wyoming_vibevoice.model.network.head import DiffusionHead
from wyoming_vibevoice.model.network.stored import Floats, widened
from wyoming_vibevoice.model.network.transformer import Stack
from wyoming_vibevoice.model.network.weights import Layers, TensorFile, Weights

_CONNECTOR_EPS = 1e-6
_UNUSED_TENSORS = ("model.tts_language_model.embed_tokens.", "model.acoustic_tokenizer.encoder.")


class Network:
    def __init__(
        self, config: ModelConfig, file: TensorFile, backend: Backend, layers: Layers | None = None
    ) -> None:
        self.config, self.backend = config, backend
        width, latent_width = config.upper.width, config.latent_width
        root = Weights(file, backend, backend.precision, layers or Layers())
        model = root / "model"

        # The largest tensors are read first, while there is most memory to convert them in.
        # Four bits are for the stacks alone; docs/performance.md says why.
        decoder = model.at_least("int8") / "acoustic_tokenizer.decoder"
        self.decoder = Decoder(decoder, config.decoder, latent_width)
        self.latent_scale = model.array("speech_scaling_factor")
        self.latent_bias = model.array("speech_bias_factor")

        # The embeddings are left in the file: a reply touches few of their rows.
        self._read_embeddings = file.claim_rows(
            "model.language_model.embed_tokens.weight", (config.vocabulary, width)
        )
        upper = model / "tts_language_model"
        self.lower = Stack(model / "language_model", config.lower)
        self.upper = Stack(upper, config.upper)
        self.upper_norm = upper.norm("norm", width, config.upper.norm_eps)
        self.speech_type, self.text_type = model.array("tts_input_types.weight", 2, width)

        head = model.at_least("int8") / "prediction_head"
        self.head = DiffusionHead(head, config.head, latent_width)

        connector = model.at_least("float32") / "acoustic_connector"
        self.connector_in = connector.linear(latent_width, {"fc1": width}, bias=True)
        norm = connector.norm("norm", width, _CONNECTOR_EPS)
        self.connector_out = connector.linear(width, {"fc2": width}, norm=norm, bias=True)

        eos = root.at_least("float32") / "tts_eos_classifier"
        self.eos_in = eos.linear(width, {"fc1": width}, bias=True)
        self.eos_out = eos.linear(width, {"fc2": 1}, bias=True)
        file.refuse_leftovers(_UNUSED_TENSORS)

    def embed(self, tokens: NDArray[np.int64]) -> Floats:
        """On the host, where the embeddings are."""
        return widened(self._read_embeddings(tokens))

    def text_inputs(self, embedded: Array, caches: Caches, span: Span, reach: int) -> Array:
        """(streams, window, width) as rows for the upper stack."""
        rows = embedded.reshape(-1, embedded.shape[2])
        return self.lower(rows, caches, [span], reach) + self.text_type

    def speech_inputs(self, latents: Array) -> Array:
        """Each stream's last latent as a row for the upper stack."""
        return self.connector_out(self.connector_in(latents)) + self.speech_type

    def conditions(self, rows: Array, caches: Caches, spans: Sequence[Span], reach: int) -> Array:
        """The upper stack's output for each row of text or speech."""
        return self.backend.rms_norm(self.upper(rows, caches, spans, reach), self.upper_norm)

    def end_logits(self, conditions: Array) -> Array:
        """Positive where speech has ended."""
        return self.eos_out(self.eos_in(conditions).clip(min=0))[..., 0]

    def decode(self, latents: Array, histories: Array) -> Array:
        """(streams, frames, latent width) to (streams, samples)."""
        return self.decoder(latents / self.latent_scale - self.latent_bias, histories)
