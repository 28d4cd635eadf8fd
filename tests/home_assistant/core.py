"""A minimal, real Home Assistant Core on loopback. Run it with Home Assistant's own Python."""

import ipaddress
import socket
import sys
from types import SimpleNamespace

# script/setup-home-assistant leaves out these two, which detect and clean up speech from a
# microphone. A pipeline that is run with `no_vad` uses neither.
sys.modules["pymicro_vad"] = SimpleNamespace(MicroVad=None)
sys.modules["pyspeex_noise"] = SimpleNamespace(AudioProcessor=None)

from homeassistant import bootstrap, config_entries, loader  # noqa: E402
from homeassistant.components.network import util as network_util  # noqa: E402
from homeassistant.core_config import async_process_ha_core_config  # noqa: E402
from homeassistant.setup import async_setup_component  # noqa: E402

LOOPBACK = "127.0.0.1"


def stay_on_loopback():
    """Close the two ways in which a bare Home Assistant leaves it."""
    # It looks up its own address by pointing a UDP socket at a public one.
    network_util.async_get_source_ip = lambda _target: LOOPBACK

    # If its HTTP port is taken, it falls back to listening on every interface.
    def refuse_other_binds(event, args):
        binds = event == "socket.bind" and isinstance(args[1], tuple)
        if binds and not ipaddress.ip_address(args[1][0] or "0.0.0.0").is_loopback:
            raise OSError(f"refusing to listen on {args[1][0]!r}")

    sys.addaudithook(refuse_other_binds)


async def boot(hass, ffmpeg):
    """With only the two APIs, and wyoming with its dependencies. Gives the URL."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://{LOOPBACK}:{port}"
    config = {
        "http": {"server_host": [LOOPBACK], "server_port": port},
        "ffmpeg": {"ffmpeg_bin": ffmpeg},
    }
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    await async_process_ha_core_config(hass, {"time_zone": "UTC", "internal_url": url})
    for domain in ("homeassistant", "http", "api", "websocket_api", "ffmpeg", "wyoming"):
        if not await async_setup_component(hass, domain, config):
            raise RuntimeError(f"Home Assistant could not load {domain}")
    # It would try new HTTP settings for five minutes, then restart.
    if getattr(store := hass.data.get("http"), "pending", None):
        await store.async_promote_pending()
    await hass.async_start()
    await hass.async_block_till_done()
    return url
