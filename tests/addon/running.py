"""The add-on's entry point in a process of its own, with every address on loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict

import pytest
from ruamel.yaml import YAML

from addon.places import Places
from tests.addon.image import ROOT
from tests.addon.supervisor import PEER, TOKEN, Supervisor
from tests.peers import free_port
from tests.support import until

# The image's own command, `python -m addon`, but for its places.
LAUNCH = """
import functools, json, pathlib, runpy, sys
import addon.places
given = json.loads(sys.argv[1])
given |= {name: pathlib.Path(given[name]) for name in ("data", "voices")}
addon.places.Places = functools.partial(addon.places.Places, **given)
runpy.run_module("addon", run_name="__main__")
"""
CORE_PEER = "127.0.0.3"
# A busy test machine must not look like a slow one.
STEADY = "pacing: off\nfallback_after_s: 60\nrender_ahead: off\n"


def read_yaml(text):
    return YAML(typ="safe").load(text)


MANIFEST = read_yaml(ROOT / "config.yaml")


def local_places(folder, supervisor="http://127.0.0.1:0"):
    """Every field is given, so that no test can come to use a real default."""
    ports = free_port(), free_port()
    voices = folder / "share" / "vibevoice"
    peers = PEER, CORE_PEER
    return Places(folder / "data", voices, "127.0.0.1", *ports, *peers, supervisor, "127.0.0.1")


class Addon:
    """Use it in `with`."""

    def __init__(self, folder, supervisor, options, settings, before, python, cwd, environment):
        self.supervisor, self.places = supervisor, local_places(folder, supervisor.url)
        self.uri = f"tcp://127.0.0.1:{self.places.wyoming_port}"
        self.url = supervisor.addon = f"http://127.0.0.1:{self.places.ingress_port}"
        data = self.places.data
        data.mkdir(exist_ok=True)
        (data / "options.json").write_text(json.dumps(MANIFEST["options"] | options))
        if settings is not None:
            (data / "settings.yaml").write_text(STEADY + settings)
        self._log = folder / "addon.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [python, "-c", before + LAUNCH, json.dumps(asdict(self.places), default=str)],
                cwd=cwd,
                env=os.environ | {"SUPERVISOR_TOKEN": TOKEN} | environment,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    async def logs(self, text):
        await until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log

    async def json(self, path, body=None, method="GET", status=200, **headers):
        """As ingress asks."""
        url = self.url + path
        async with self.supervisor.http.request(method, url, json=body, headers=headers) as answer:
            assert answer.status == status, await answer.text()
            return await answer.json()

    async def change(self, status=200, **values):
        body = {"revision": (await self.json("/api/settings"))["revision"], "values": values}
        return await self.json("/api/settings", body, "PATCH", status)


@pytest.fixture
async def supervisor():
    async with Supervisor() as supervisor:
        yield supervisor


@pytest.fixture
def start_addon(supervisor, tmp_path):
    """Call it with options. `settings` are the page's, and `before` is Python to run first."""

    async def start(
        settings="", before="", python=sys.executable, cwd=ROOT, environment=None, **options
    ):
        addon = Addon(
            tmp_path, supervisor, options, settings, before, python, cwd, environment or {}
        )
        await running.enter_context(addon).logs("Told Home Assistant")
        return addon

    with ExitStack() as running:
        yield start
