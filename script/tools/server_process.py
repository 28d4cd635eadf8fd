"""A real server in a process of its own, on free loopback ports."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ServerProcess:
    def __init__(
        self,
        flags: Sequence[str],
        env: dict[str, str] | None = None,
        program: Sequence[str] = ("-m", "wyoming_vibevoice"),
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        local = ["--uri=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--no-zeroconf"]
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, *local, *flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=inherited | (env or {}),
            )

    def __enter__(self) -> Self:
        try:
            self.uri, self.http = self.wait_for_log(r"Wyoming on (\S+) and .* on (\S+)\n").groups()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text(encoding="utf-8")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        while True:
            exited = self.process.poll() is not None
            if found := re.search(pattern, self.log):
                return found
            if exited:
                raise RuntimeError(f"the server stopped:\n{self.log}")
            time.sleep(0.02)

    def wait_until_ready(self) -> None:
        outcome = self.wait_for_log(r"is ready|speaks for now|(Nothing can speak.*)\n")
        if outcome[1]:
            raise RuntimeError(outcome[1])

    def health(self) -> tuple[int, Any]:
        try:
            response = _DIRECT.open(f"{self.http}/health")
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, json.load(response)
