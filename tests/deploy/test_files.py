"""What the files that cannot run here must agree on with the server, and with each other."""

import re

from ruamel.yaml import YAML

from tests.deploy.host import ROOT, commands, read_unit
from wyoming_vibevoice.cli.flags import parse
from wyoming_vibevoice.cli.stopping import LONG_GRACE_S
from wyoming_vibevoice.server.agent import LEAST_PERCENT, NOTICE_S
from wyoming_vibevoice.server.limits import ServerLimits


def shipped(name):
    return (ROOT / "deploy" / name).read_text()


UNIT = read_unit(shipped("wyoming-vibevoice.service"))
SERVICE = YAML(typ="safe").load(shipped("compose.yaml"))["services"]["voice"]


def test_both_wait_for_a_long_stop():
    assert UNIT["KillSignal"] == SERVICE["stop_signal"] == "SIGUSR2"
    assert UNIT["SuccessExitStatus"] == UNIT["KillSignal"]
    for waits in (UNIT["TimeoutStopSec"], SERVICE["stop_grace_period"].removesuffix("s")):
        assert int(waits) >= LONG_GRACE_S + 8


def test_the_unit_leaves_the_kernels_their_memory_and_cuda_its_devices():
    assert UNIT["User"] != "root" and UNIT["ProtectSystem"] == "strict"
    assert UNIT["ExecStart"].endswith(f"--data-dir /var/lib/{UNIT['StateDirectory']}")
    assert not UNIT.keys() & {"MemoryDenyWriteExecute", "PrivateDevices", "ProtectClock"}


def test_the_image_is_not_root_and_is_sent_all_that_it_copies():
    dockerfile = shipped("cuda.Dockerfile")
    assert int(re.findall(r"^USER (\d+)", dockerfile, re.M)[-1]) > 0
    copied = {name for line in re.findall(r"COPY (.*) ", dockerfile) for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", shipped("cuda.Dockerfile.dockerignore"), re.M))
    assert all((ROOT / name).exists() for name in copied)


def test_the_guides_compose_file_builds_that_image_and_asks_for_the_gpu(tmp_path):
    assert any("compose -f deploy/compose.yaml up" in block for block in commands("install.md"))
    build = SERVICE["build"]
    assert (ROOT / "deploy" / build["context"] / build["dockerfile"]).is_file()
    assert parse([f"--data-dir={tmp_path}", *SERVICE["command"]])[1].device == "cuda"


def test_the_balancer_asks_in_time_and_stays_within_the_connection_limits():
    config = shipped("haproxy.cfg")
    assert 2 * int(re.search(r"agent-inter (\d+)ms", config)[1]) <= 1000 * NOTICE_S
    most = int(re.search(r"default-server .*maxconn (\d+)", config)[1])
    assert most < ServerLimits.max_connections


def test_no_weight_is_rounded_down_to_zero_for_a_full_instance():
    advice = shipped("haproxy.cfg")
    assert all(int(w) * LEAST_PERCENT // 100 for w in re.findall(r"\bweight (\d+)", advice))
