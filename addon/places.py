"""Where things are inside an add-on's container. Tests put them elsewhere."""

import socket
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Places:
    data: Path = Path("/data")
    voices: Path = Path("/share/vibevoice")
    bind: str = "0.0.0.0"
    wyoming_port: int = 10200
    ingress_port: int = 8099
    ingress_peer: str = "172.30.32.2"  # the Supervisor; other add-ons share its network
    core_peer: str = "172.30.32.1"  # Home Assistant, which is on the host's network
    supervisor: str = "http://supervisor"
    # It begins with a hash of the repository's URL, so it is known only here.
    hostname: str = field(default_factory=socket.gethostname)

    @property
    def own_host(self) -> str:
        """Where the add-on reaches its own server."""
        return "127.0.0.1" if self.bind == "0.0.0.0" else self.bind
