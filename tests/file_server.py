"""A download site on loopback, which can misbehave."""

import asyncio
import hashlib
from collections import deque
from contextlib import suppress

from aiohttp import web
from aiohttp.test_utils import TestServer

from wyoming_vibevoice.files.catalogue import read_catalogue


class FileServer:
    def __init__(self):
        self.files = {}
        self.requests = []  # (name, Range header)
        self.faults = deque()  # one a request: a status, a response, ("cut", bytes), or a body
        self.ranges = True
        self.rates = {}  # in bytes a second, by the ending of a file's name
        self.gate = asyncio.Event()  # while it is clear, bodies pause half way
        self.gate.set()
        app = web.Application()
        app.router.add_get("/{name:.+}", self._answer)
        self._server = TestServer(app, host="127.0.0.1")

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url("")).rstrip("/")
        return self

    async def __aexit__(self, *_):
        self.gate.set()
        await self._server.close()

    def publish_model(self, folder):
        """Serve a model folder, and return a catalogue that pins it."""
        entries = read_catalogue()
        pins = entries["vibevoice"] = {
            "default_voice": "en-Ben_man",
            "voices_url": f"{self.url}/voices",
            "files": {},
            "voices": {},
        }
        for name in ("config.json", "tokenizer.json", "model.safetensors"):
            body = self.files[name] = (folder / name).read_bytes()
            pins["files"][name] = {
                "url": f"{self.url}/{name}",
                "size": len(body),
                "checksum": f"sha256:{hashlib.sha256(body).hexdigest()}",
            }
        for path in (folder / "voices").iterdir():
            body = self.files[f"voices/{path.name}"] = path.read_bytes()
            blob = hashlib.sha1(b"blob %d\0" % len(body) + body)
            pins["voices"][path.stem] = f"git:{blob.hexdigest()}"
        return entries

    def publish_piper(self, entries, name, config, model):
        """Serve those bytes as a voice of the catalogue, and pin them in `entries`."""
        piper, served = entries["piper"], []
        facts = dict(piper["voices"][name])
        for part, suffix, body in (("config", ".onnx.json", config), ("model", ".onnx", model)):
            served.append(f"{name.partition('_')[0]}/{name.replace('-', '/')}/{name}{suffix}")
            self.files[served[-1]] = body
            facts[part] = [f"md5:{hashlib.md5(body).hexdigest()}", len(body)]
        piper["url"], piper["voices"] = self.url, piper["voices"] | {name: facts}
        return served

    async def _answer(self, request):
        name = request.match_info["name"]
        self.requests.append((name, request.headers.get("Range")))
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, web.Response):
            return fault
        if isinstance(fault, int) or name not in self.files:
            return web.Response(status=fault or 404)
        whole = fault if isinstance(fault, bytes) else self.files[name]
        start = (request.http_range.start or 0) if self.ranges else 0
        if start >= len(whole):
            return web.Response(status=416)
        body = whole[start:]
        response = web.StreamResponse(status=206 if start else 200)
        response.content_length = len(body)
        await response.prepare(request)
        if isinstance(fault, tuple):
            await response.write(body[: fault[1]])
            await asyncio.sleep(0.05)  # aiohttp's client drops what it has not handed over yet
            request.transport.close()
            return response
        if rate := next((rate for end, rate in self.rates.items() if name.endswith(end)), None):
            with suppress(ConnectionError):
                for start in range(0, len(body), rate // 20):
                    await response.write(body[start : start + rate // 20])
                    await asyncio.sleep(1 / 20)
            return response
        await response.write(body[: len(body) // 2])
        await self.gate.wait()
        await response.write(body[len(body) // 2 :])
        return response
