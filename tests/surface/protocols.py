"""What programs on the network rely on, asked of a running server where that can show it."""

import json
import re
from typing import get_args

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from wyoming.event import Event

from tests.surface.describing import PACKAGE, accepted, in_source, keys_of
from tests.wyoming_client import ask
from wyoming_vibevoice import client, errors
from wyoming_vibevoice.server.http import errors as http_errors
from wyoming_vibevoice.server.http.stream import outbox, session, sockets
from wyoming_vibevoice.server.wyoming import reading
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.pool.state import Phase
from wyoming_vibevoice.speech.report import Source


async def wyoming(api):
    found = []

    class Context(dict):
        def get(self, key):
            found.append(f"takes context.{key}")

    asking = Event("synthesize", {"context": Context()})
    reading.request_of(asking, api.context.service.settings)
    reading.wants_progress(asking)

    async with WyomingServer(api.context.service, Address("127.0.0.1", 0)) as server:
        [info] = await ask(server.uri, "describe", "info")
        progress = {"progress": True}
        events = await ask(server.uri, "synthesize", "audio-stop", text="Hi.", context=progress)
        events += await ask(server.uri, "synthesize-stop", "error")
    found.append(f"program {info.data['tts'][0]['name']}")
    own = in_source(r'\bEvent\(\s*"([\w-]+)"', PACKAGE / "server" / "wyoming")
    found += [f"sends {kind}" for kind in own]
    for event in (event for event in events if event.type in ("error", *own)):
        found += [f"sends {event.type}.{key}" for key in event.data]
    return found


async def operations_of(api):
    paths = (await api.json("GET", "/openapi.json"))["paths"]
    return {f"{m.upper()} {path}": each for path in paths for m, each in paths[path].items()}


async def http_routes(api):
    found = []
    for route, operation in (await operations_of(api)).items():
        lines = [f"gives {k}" for k in operation["responses"].get("200", {}).get("content", ())]
        for each in operation["parameters"]:
            required = " (required)" * each["required"]
            lines += [f"?{line}{required}" for line in accepted(each["name"], each["schema"])]
        for content in operation.get("requestBody", {}).get("content", {}).values():
            # The values of PATCH /api/settings are settings, which have their own section.
            taken = (re.sub(r"^(values\.\w+).*", r"\1", x) for x in accepted("", content["schema"]))
            lines += [f"takes {line}" for line in taken]
        found += [f"{route} {line}" for line in lines]
    for path in ("/", "/static/speech.js"):
        async with api.http.get(path) as response:
            found.append(f"GET {path} gives {response.content_type}")
    return found


async def http_answers(api):
    found, asked = set(), {"GET /openapi.json"}

    async def call(route, **values):
        method, path = route.split()
        body, query = (None, values) if method in ("GET", "DELETE") else (values, {})
        asked.add(route)
        answer = await api.json(method, path, body, **query)
        for key in keys_of(answer):
            key = re.sub(r"^settings\.\w+(\.\w+).*", r"settings.*\1", key)
            found.add(f"{route}: " + re.sub(r"^schema\..*", "schema", key))
        return answer

    speech = {"input": "Hello.", "response_format": "pcm", "stream_format": "sse"}
    async with api.http.post("/v1/audio/speech", json=speech) as response:
        for event in map(json.loads, re.findall("data: (.*)", await response.text())):
            found |= {f"POST /v1/audio/speech, {event['type']}: {key}" for key in keys_of(event)}
    lists = ("/v1/models", "/v1/models/vibevoice", "/v1/audio/models", "/v1/audio/voices")
    for path in ("/config", "/health", *lists, "/api/voices", "/api/catalogue"):
        await call(f"GET {path}")
    status = await call("GET /api/status")
    diagnostics = await api.json("GET", "/api/diagnostics")  # for people, so not promised
    async with api.http.get("/api/status/events") as response:
        event = json.loads((await response.content.readline()).removeprefix(b"data: "))
    assert set(keys_of(event)) == set(keys_of(diagnostics["status"])) == set(keys_of(status))
    await call("GET /api/self-check")
    await call("POST /api/self-check")
    await call("POST /api/text", text="Hi.")
    await call("POST /api/remotes/test", url=api.first.uri)

    revision = (await call("GET /api/settings"))["revision"]
    await call("PATCH /api/settings", revision=revision, values={"tail_ms": 10})
    words = "HA = Home Assistant\nbroken\n"
    revision = (await api.json("GET", "/api/pronunciations"))["revision"]
    await call("PUT /api/pronunciations", revision=revision, text=words)
    await call("GET /api/pronunciations")
    await call("POST /api/pronunciations/parse", text=words)

    await call("POST /api/phrases", text="Good morning.")
    take = (await api.json("POST", "/api/phrases/takes", {"text": "Good night."}))["made"]
    await call("PUT /api/phrases/pin", text="Good night.", take=take)
    await call("POST /api/phrases/takes", text="Good night.")
    await call("GET /api/phrases/takes", text="Good night.")
    await call("GET /api/phrases")
    await call("DELETE /api/phrases/pin", text="Good night.")
    await call("DELETE /api/phrases", text="Good night.")
    await call("DELETE /api/cache")

    for path in ("/api/text", "/v1/audio/speech"):
        failure = await api.json("POST", path, {}, status=400)
        keys = (re.sub(r"^problems.*", "problems", key) for key in keys_of(failure))
        found |= {f"a failure under /{path.split('/')[1]}: {key}" for key in keys}
    found |= {f"engines[].state = {state}" for state in (*get_args(Phase), "unused")}
    found |= {f"verdict.level = {level}" for level in in_source(r'\bverdict\(\s*"([\w-]+)"')}

    as_its_get = "POST /api/catalogue", "DELETE /api/catalogue"  # which need Piper
    for route, operation in (await operations_of(api)).items():
        if "application/json" in operation["responses"].get("200", {}).get("content", ()):
            assert route in {*asked, *as_its_get, "GET /api/diagnostics"}, "Call this route above."
    return found


async def websocket(api):
    events = []

    async def read_until(socket, last):
        async for message in socket:
            if message.type == aiohttp.WSMsgType.TEXT:
                events.append(message.json())
                if events[-1]["type"] == last:
                    return

    async with api.http.ws_connect("/stream?text=Hi.") as socket:  # as Microsoft's page asks
        await read_until(socket, "done")
    api.first.error_after_s = api.first.spoken_s + 0.5  # so that the other voice takes over
    async with api.http.ws_connect("/stream?numbered=true&words=true") as socket:
        await read_until(socket, "ready")
        name = events[-1]["session"]
        await socket.send_json({"action": "update_cfg", "value": -1})
        await socket.send_json({"action": "text", "text": "The front door is locked for today."})
        await socket.send_json({"action": "end"})
        await read_until(socket, "done")
        resume = {"resume": name, "after": events[-1]["seq"]}
        async with api.http.ws_connect("/stream", params=resume) as again:
            await read_until(again, "resumed")

    found = {f"action {action}" for action in session._ACTIONS}
    for schema in (session._TEXT, session._WHICH, session._VALUE):
        found |= {f"action field {key}" for key in schema.schema}
    kinds = in_source(r'\.(?:event|tell)\(\s*"([\w-]+)"', PACKAGE / "server" / "http" / "stream")
    found |= {f"event {kind}" for kind in [*kinds, *(event["type"] for event in events)]}
    for event in events:
        keys = (key for key in keys_of(event) if key != "type")
        kind = f"log({event['event']})" if event["type"] == "log" else event["type"]
        found |= {f"event {kind}.{key}" for key in keys}
    found |= {f"source = {source}" for source in get_args(Source)}
    found.add(f"numbered audio starts with {outbox._NUMBERS.format}")
    return [*found, f"header {sockets.SESSION_HEADER}"]


async def metrics(api):
    async with client.Client(api.url) as speaking:
        await speaking.speak("Hi.").read()
    async with api.http.get("/metrics") as response:
        families = list(text_string_to_metric_families(await response.text()))
    found = {f"vibevoice_{name}": "gauge" for name in in_source(r'_gauge\(\s*"(\w+)"')}
    for family in families:
        labels = sorted({label for sample in family.samples for label in sample.labels} - {"le"})
        name = family.name + "_total" * (family.type == "counter")
        found[name] = family.type + "".join(f", {label}" for label in labels)
    return [f"{name}: {about}" for name, about in found.items()]


def error_codes():
    def line(name, error):
        failure = http_errors.Failure.of(error)
        ways = f"HTTP {failure.status:d}, WebSocket close {sockets._close_code(failure):d}"
        return f"{name}: {ways}" + "".join(f", with {key}" for key in failure.headers())

    codes = [*in_source(r'(?m)^    code = "([\w-]+)"'), *in_source(r'[Rr]efusal\(\s*"([\w-]+)"')]
    found = [line(code, http_errors.Refusal(code, "")) for code in {*codes, *http_errors._BY_CODE}]
    busy = errors.BusyError("", 1)
    found += [line("when busy", busy), f"when busy: {busy.code} over Wyoming"]
    found += [f"when busy: field {key}" for key in http_errors.Failure.of(busy).fields()]
    return [*found, line("at shutdown", errors.ShutdownError())]
