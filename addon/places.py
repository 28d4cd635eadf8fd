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
    supervisor: str = "http://supervisor"
    # It begins with a hash of the repository's URL, so it is known only here.
    hostname: str = field(default_factory=socket.gethostname)
