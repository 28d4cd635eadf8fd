"""From the add-on's options to the server's flags. What they leave open is the page's to set."""

import json
import re
from pathlib import Path
from typing import Any

from addon.places import Places
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Address, BadSetting, flag, make_settings

GPU = "gpu"  # the remote's name, as the `engine` option has it
_USUAL_PORT, _VOICEBOX_PORT = 10200, 17493


def read_options(path: Path) -> dict[str, Any]:
    try:
        options = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SettingsError(f"the options in {path} cannot be read: {error}") from None
    if not isinstance(options, dict):
        raise SettingsError(f"{path} must hold a JSON object")
    return options


def fixed_settings(options: dict[str, Any], places: Places) -> dict[str, Any]:
    """Checked, and in a form that flags can carry."""
    # A field that was filled in and then emptied arrives as empty text.
    given = {name: text for name, value in options.items() if (text := str(value or "").strip())}
    fixed: dict[str, Any] = {
        "uri": f"tcp://{Address(places.bind, places.wyoming_port)}",
        "http": str(Address(places.bind, places.ingress_port)),
        "ingress": places.ingress_peer,
        "zeroconf": False,  # the Supervisor tells Home Assistant, which would else list it twice
        "data_dir": str(places.data),
        "voices_dir": str(places.voices),
        "sounds_dir": str(places.voices / "sounds"),
    }
    fixed |= {name: given[name] for name in ("voice", "threads", "token") if name in given}
    if "allow_clients" in given:
        # No list may shut out Home Assistant, or the add-on's own look before the discovery.
        fixed["allow_clients"] = f"{given['allow_clients']},{places.core_peer},{places.own_host}"
    if (engine := given.get("engine", "auto")) != "auto":
        fixed["engine"] = engine
    if "gpu_server" in given:
        fixed["remotes"] = f"{GPU}={_url(given['gpu_server'])}"
    elif GPU in engine.split(","):
        raise SettingsError(f"the option engine is {engine}, so gpu_server must be set too")
    try:
        make_settings(fixed)
    except BadSetting as error:
        if error.name == "remotes":
            raise SettingsError("the option gpu_server must be HOST, HOST:PORT or a URL") from None
        raise error.about(f"the option {error.name}") from None
    return fixed


def as_flags(fixed: dict[str, Any]) -> list[str]:
    return [
        f"--no-{flag(name)[2:]}" if value is False else f"{flag(name)}={value}"
        for name, value in fixed.items()
    ]


def _url(server: str) -> str:
    if re.search(r"\s", server):
        return ""  # no host has a space, but the URL parser would take one
    if "://" in server and not server.startswith("tcp://"):
        return server
    if "://" not in server and re.search(rf"(^[^:]*|\]):{_VOICEBOX_PORT}/?(#|$)", server):
        return f"http://{server}"
    if "#" in server:  # Wyoming cannot be asked for a model, so it would be dropped
        raise SettingsError(
            "the option gpu_server names a model, so it must be written as http://HOST:PORT#MODEL"
        )
    address = server.removeprefix("tcp://").rstrip("/")
    if address.count(":") > 1 and "[" not in address:
        address = f"[{address}]"
    has_port = ":" in address.rpartition("]")[2]
    return f"tcp://{address}" if has_port else f"tcp://{address}:{_USUAL_PORT}"
