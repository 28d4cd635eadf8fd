"""Builds a model's network, with the layers and caches raised that the self-check found wanting."""

from dataclasses import dataclass, field, replace

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.network.backend import Backend
from wyoming_vibevoice.model.network.config import ModelConfig
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.network.weights import Layers, TensorFile

LOWER, UPPER = "lower stack", "upper stack"
CACHES = {stack: f"{stack} caches" for stack in (LOWER, UPPER)}  # their names in `Layers.raised`


@dataclass(frozen=True)
class NetworkBuilder:
    config: ModelConfig
    file: TensorFile
    backend: Backend
    layers: Layers = field(default_factory=Layers)

    def build(self) -> Network:
        """Quick after the first time, as only the layers that were raised since are new."""
        config, raised = self.config, self.layers.raised
        lower = replace(config.lower, float32_caches=CACHES[LOWER] in raised)
        upper = replace(config.upper, float32_caches=CACHES[UPPER] in raised)
        config = replace(config, lower=lower, upper=upper)
        try:
            return Network(config, self.file, self.backend, self.layers)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        raise ModelError(f"{self.backend.device} has too little free memory for the model")
