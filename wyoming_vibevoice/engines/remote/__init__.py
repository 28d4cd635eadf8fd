"""Other servers as engines: over Wyoming, or over OpenAI's speech API."""

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.remote.openai import OpenAiEngine
from wyoming_vibevoice.engines.remote.wyoming import WyomingEngine
from wyoming_vibevoice.settings import Remote


def remote_engine(remote: Remote) -> Engine:
    """Nothing is contacted before `load`."""
    over_http = remote.url.lower().startswith(("http://", "https://"))
    return OpenAiEngine(remote) if over_http else WyomingEngine(remote)
