"""The soak's hold on its server: the process, its addresses, its settings and its log."""

import asyncio
import json
import os
import re
import sys
from subprocess import PIPE

import aiohttp

from tests.soak.doors import small_socket
from tests.soak.mischief import ENGINE_ORDERS

REAL_PATIENCE_S = 120
LAST_LINES = 200  # of the log, enough for the stacks of a crash


class Server:
    def __init__(self, model, data, remotes, patience_s):
        self.data, self.patience_s = data, patience_s
        self.log = []
        self.references = {}  # the model's samples for each seed, made alone
        self._model, self._remotes = model, remotes
        self._turn = asyncio.Lock()

    async def __aenter__(self):
        self.write_settings()
        flags = ["--uri=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--no-zeroconf", "--threads=1"]
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-W", "always::ResourceWarning", "-X", "faulthandler"),
            *("-m", "tests.soak.server", *flags),
            *("--device=cpu", "--model", self._model, "--data-dir", self.data),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=os.environ
            | {"HF_ENDPOINT": "offline://hub", "SOAK_PATIENCE_S": str(self.patience_s)},
        )
        while not (found := re.search(r":(\d+) and for HTTP on (\S+)", await self._log_line())):
            if self.process.stderr.at_eof():
                raise RuntimeError("".join(["the server stopped:\n", *self.log]))
        self._logging = asyncio.create_task(self._keep_log())
        self.wyoming = ("127.0.0.1", int(found[1]))
        self.http = aiohttp.ClientSession(
            found[2],
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=2, socket_factory=small_socket
            ),
            timeout=aiohttp.ClientTimeout(),
        )
        return self

    async def __aexit__(self, _, error, __):
        await self.http.close()
        status = self.process.returncode
        if status is None:
            self.process.kill()
        await self._logging
        if error and status is not None:
            last_words = "".join(self.log[-LAST_LINES:])
            raise RuntimeError(f"the server exited with {status}:\n{last_words}") from None

    async def stop(self):
        self.process.terminate()
        await self._logging
        return await self.process.wait()

    async def order(self, **order):
        async with self._turn:
            self.process.stdin.write(json.dumps(order).encode() + b"\n")
            return json.loads(await self.process.stdout.readline())

    async def engines(self):
        async with self.http.get("/api/status") as response:
            return {engine["name"]: engine for engine in (await response.json())["engines"]}

    def write_settings(self, **changes):
        usual = {"engine": ENGINE_ORDERS[0], "cache_mb": 20}
        draft = self.data / "draft"
        draft.write_text(json.dumps(usual | {"remotes": self._remotes} | changes))
        draft.replace(self.data / "settings.yaml")

    async def _log_line(self):
        self.log.append((await self.process.stderr.readline()).decode())
        return self.log[-1]

    async def _keep_log(self):
        while await self._log_line():
            pass
