"""The whole network. It holds weights only; whatever belongs to a stream is an argument.

    tokens ─ lower stack ─ + text type ─┐                           ┌─ end of speech?
                                        ├─ upper stack ─ condition ─┤
    latent ─ connector ─ + speech type ─┘                           └─ head ─ next latent

    latents ─ decoder ─ samples

The upper stack has a second cache, which gets the latents and never the text. That gives the
negative condition, which guidance steers away from.
"""

from collections.abc import Sequence

from torch import Tensor

from wyoming_vibevoice.model.attention import Span
from wyoming_vibevoice.model.checkpoint import Checkpoint
from wyoming_vibevoice.model.config import ModelConfig
from wyoming_vibevoice.model.decoder import Decoder
from wyoming_vibevoice.model.head import DiffusionHead
from wyoming_vibevoice.model.kernels import Kernels
from wyoming_vibevoice.model.stack import Stack
from wyoming_vibevoice.model.weights import Weights

_CONNECTOR_EPS = 1e-6
_UNUSED_TENSORS = ("model.tts_language_model.embed_tokens.", "model.acoustic_tokenizer.encoder.")


class Network:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint, kernels: Kernels) -> None:
        self.config = config
        self.kernels, self.device = kernels, kernels.device
        width, latent_width = config.upper.width, config.latent_width
        root = Weights(checkpoint, kernels)
        model, eos = root / "model", root / "tts_eos_classifier"
        upper, connector = model / "tts_language_model", model / "acoustic_connector"

        # The two stacks. The embeddings are left in the file: a reply touches few of their rows.
        self.embeddings = checkpoint.claim(
            "model.language_model.embed_tokens.weight", (config.vocabulary, width)
        )()
        self.lower = Stack(model / "language_model", config.lower)
        self.upper = Stack(upper, config.upper)
        self.upper_norm = upper.norm("norm", width, config.upper.norm_eps)
        self.speech_type, self.text_type = model.tensor("tts_input_types.weight", 2, width).unbind()

        self.connector_in = connector.linear(latent_width, {"fc1": width}, bias=True, exact=True)
        norm = connector.norm("norm", width, _CONNECTOR_EPS)
        self.connector_out = connector.linear(
            width, {"fc2": width}, norm=norm, bias=True, exact=True
        )

        self.eos_in = eos.linear(width, {"fc1": width}, bias=True, exact=True)
        self.eos_out = eos.linear(width, {"fc2": 1}, bias=True, exact=True)

        self.head = DiffusionHead(model / "prediction_head", config.head, latent_width)

        self.latent_scale = model.tensor("speech_scaling_factor")
        self.latent_bias = model.tensor("speech_bias_factor")
        self.decoder = Decoder(model / "acoustic_tokenizer.decoder", config.decoder, latent_width)
        checkpoint.refuse_leftovers(_UNUSED_TENSORS)

    def embed(self, tokens: Tensor) -> Tensor:
        """On the host, where the embeddings are."""
        return self.embeddings[tokens].float()

    def text_inputs(self, embedded: Tensor, caches: Tensor, span: Span) -> Tensor:
        """(streams, window, width) as rows for the upper stack."""
        return self.lower(embedded.flatten(0, 1), caches, [span]) + self.text_type

    def speech_inputs(self, latents: Tensor) -> Tensor:
        """Each stream's last latent as a row for the upper stack."""
        return self.connector_out(self.connector_in(latents)) + self.speech_type

    def conditions(self, rows: Tensor, caches: Tensor, spans: Sequence[Span]) -> Tensor:
        """The upper stack's output for each row of text or speech."""
        return self.kernels.rms_norm(self.upper(rows, caches, spans), self.upper_norm)

    def end_logits(self, conditions: Tensor) -> Tensor:
        """Positive where speech has ended."""
        return self.eos_out(self.eos_in(conditions).relu_()).squeeze(-1)

    def decode(self, latents: Tensor, histories: Tensor) -> Tensor:
        """(streams, frames, latent width) to (streams, samples)."""
        return self.decoder(latents / self.latent_scale - self.latent_bias, histories)
