"""Other servers as engines: over Wyoming, OpenAI's speech API or Voicebox's."""

from pathlib import Path

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.remote.base import LISTING_S
from wyoming_vibevoice.engines.remote.http import HttpEngine
from wyoming_vibevoice.engines.remote.wyoming import WyomingEngine
from wyoming_vibevoice.settings import Remote


def remote_engine(
    remote: Remote,
    data_dir: Path | None = None,
    instance: str | None = None,
    listing_s: float = LISTING_S,
) -> Engine:
    """Nothing is contacted before `load`. It refuses a server that answers as that `instance`."""
    over_http = remote.url.lower().startswith(("http://", "https://"))
    return (HttpEngine if over_http else WyomingEngine)(remote, data_dir, instance, listing_s)
