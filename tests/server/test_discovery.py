import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from wyoming_vibevoice.server.wyoming import discovery


def test_only_addresses_that_other_machines_can_reach_are_announced(monkeypatch):
    addresses = {
        "lo": "127.0.0.1",
        "eth0": "192.0.2.5",
        "eth1": "169.254.0.5",
        "wlan0": "192.0.2.6",
        "docker0": "192.0.2.7",
        "lxdbr0": "192.0.2.8",
        "tailscale0": "192.0.2.9",
    }
    entries = {n: [SimpleNamespace(family=socket.AF_INET, address=a)] for n, a in addresses.items()}
    states = {n: SimpleNamespace(isup=n != "wlan0", flags="up,multicast") for n in addresses}
    states["tailscale0"].flags = "up,pointopoint,running,noarp,multicast"
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    assert discovery.reachable_hosts("0.0.0.0") == ["192.0.2.5"]
    assert discovery.reachable_hosts("192.0.2.6") == ["192.0.2.6"]
    assert discovery.reachable_hosts("127.0.0.1") == []


def test_a_browser_sees_the_server_come_and_go():
    # zeroconf listens on every interface, so it gets a network with nobody else on it.
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this system offers no private network namespace")
    probe = Path(__file__).with_name("discovery_probe.py")
    seen = subprocess.check_output([*isolated, sys.executable, probe], text=True, timeout=60)
    name = r"vibevoice-[a-z0-9-]+-10200\._wyoming\._tcp\.local\."
    assert re.fullmatch(rf"({name}) Added 127.0.0.1 10200\n\1 Removed\n", seen)
