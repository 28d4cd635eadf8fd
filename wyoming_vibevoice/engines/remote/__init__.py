"""Other servers as engines: over Wyoming, or over OpenAI's speech API."""

from pathlib import Path

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.remote.openai import OpenAiEngine
from wyoming_vibevoice.engines.remote.wyoming import WyomingEngine
from wyoming_vibevoice.settings import Remote


def remote_engine(remote: Remote, data_dir: Path | None = None) -> Engine:
    """Nothing is contacted before `load`."""
    over_http = remote.url.lower().startswith(("http://", "https://"))
    engine = OpenAiEngine(remote) if over_http else WyomingEngine(remote)
    engine.kept_in = data_dir and data_dir / "cache" / "remotes" / f"{remote.name}.json"
    return engine
