"""The local engines. Their names are also in the settings, which cannot import them."""

from collections.abc import Callable

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.settings import Settings

_CLASSES = (VibeVoiceEngine, PiperEngine)

LOCAL: dict[str, Callable[[Settings, Catalogue], Engine]] = {kind.name: kind for kind in _CLASSES}
LIGHTEST = next(kind.name for kind in _CLASSES if kind.abilities.light)  # to advise, if none fits
