import json
import random
from pathlib import Path

import jsonschema
import pytest
from openapi_spec_validator import validate

from wyoming_vibevoice.server.http.api.openapi import NOTES
from wyoming_vibevoice.server.http.app import ROUTES, make_app
from wyoming_vibevoice.settings.json_schema import json_schema
from wyoming_vibevoice.settings.schema import NAMES

# None of these is an address, so nothing is contacted.
JUNK = [
    *(None, True, False, 0, -1, 1, 2.5, 1e308, float("nan"), 10**400, "", " ", "off", "***", "1"),
    *("\0", "\ud800", "é\n", "../..", "%", "[", "a: b", "<speak>", "x" * 400, "9" * 5000),
    *([], [None], [[]], ["="], {}, {"": {}}, [{"url": 1}], [{"written": "a"}], {"id": []}),
    json.loads("[" * 200 + "]" * 200),
]
ROUTES_OF_THE_PAGE = (
    *("/api/settings", "/api/remotes", "/api/pronunciations", "/api/phrases", "/api/cache"),
    *("/api/catalogue", "/api/self-check", "/api/diagnostics"),
)
WITH_INPUT = [route for route in ROUTES if (route.query or route.body) and route.produces]


async def test_the_document_is_valid_and_has_every_route(light_api):
    document = await light_api.json("GET", "/openapi.json")
    validate(document)
    described = {(m.upper(), path) for path, item in document["paths"].items() for m in item}
    router = (await make_app(light_api.context)).router
    mounted = {(r.method, r.resource.canonical) for r in router.routes() if r.method != "HEAD"}
    assert described == mounted - {("GET", "/"), ("GET", "/static/{name}")}
    stream = {p["name"]: p["schema"] for p in document["paths"]["/stream"]["get"]["parameters"]}
    assert (stream["cfg"]["maximum"], stream["fresh"]["type"]) == (10, "boolean")
    assert all({"type", "anyOf"} & set(schema) for schema in stream.values())


async def test_every_note_reaches_its_route(light_api):
    paths = (await light_api.json("GET", "/openapi.json"))["paths"]
    for route, note in NOTES.items():
        method, path = route.split()
        assert paths[path][method.lower()]["description"] == note


def closed(schema):
    """With no room for a field that it does not name."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | shut


async def test_every_json_answer_is_as_the_document_says(fake, start, start_api):
    remote = await fake()
    api = await start_api(await start(remote, cache=True, render_ahead=False))
    document = await api.json("GET", "/openapi.json")
    schemas = {
        (method.upper(), path): body["schema"]
        for path, item in document["paths"].items()
        for method, operation in item.items()
        for kind, body in operation["responses"].get("200", {}).get("content", {}).items()
        if kind == "application/json"
    }
    # test_piper_catalogue.py checks the two that need Piper.
    unasked = set(schemas) - {("POST", "/api/catalogue"), ("DELETE", "/api/catalogue")}

    async def call(method, path, **values):
        body, query = (None, values) if method in ("GET", "DELETE") else (values, {})
        answer = await api.json(method, path, body, **query)
        jsonschema.validate(answer, closed(schemas[method, path]))
        unasked.discard((method, path))
        return answer

    revision = (await call("GET", "/api/settings"))["revision"]
    await call("PATCH", "/api/settings", revision=revision, values={"tail_ms": 10})
    revision, words = (await call("GET", "/api/pronunciations"))["revision"], "a = b\nbroken\n"
    await call("PUT", "/api/pronunciations", revision=revision, text=words)
    await call("POST", "/api/pronunciations/parse", text=words)
    await call("POST", "/api/text", text="Hi.")
    await call("POST", "/api/remotes/test", url=remote.uri)
    await call("POST", "/api/phrases", text="Hi.")
    take = (await call("POST", "/api/phrases/takes", text="Hi."))["made"]
    await call("PUT", "/api/phrases/pin", text="Hi.", take=take)
    await call("GET", "/api/phrases/takes", text="Hi.")
    await call("DELETE", "/api/phrases/pin", text="Hi.")
    await call("DELETE", "/api/phrases", text="Hi.")
    for text in ("Hello.", "..."):  # the status then has a reply with audio, and one without
        speech = {"input": text, "response_format": "pcm"}
        await (await api.http.post("/v1/audio/speech", json=speech)).read()
    for method, path in sorted(unasked):
        await call(method, path)
    for path, name in (("/api/text", "Failure"), ("/v1/audio/speech", "OpenAiFailure")):
        failure = await api.json("POST", path, {}, status=400)
        jsonschema.validate(failure, closed(document["components"]["schemas"][name]))


def test_the_manual_has_every_route_but_those_of_the_page():
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    left_out = {r.path for r in ROUTES if f"`{r.method} {r.path}`" not in manual}
    assert [path for path in left_out if not path.startswith(ROUTES_OF_THE_PAGE)] == []


async def test_a_bad_parameter_is_named_with_its_range(light_api):
    async def error(**query):
        return (await light_api.json("GET", "/api/phrases/audio", status=400, **query))["error"]

    assert await error() == "text is missing"
    assert await error(text="a" * 301) == "text must be Unicode text of up to 300 characters"
    assert (await error(text="a", take="x")).startswith("take must be a whole number from 0 to")
    assert await error(text="a", vocie="b") == "vocie is not a parameter; did you mean voice?"


@pytest.mark.parametrize("route", WITH_INPUT, ids=lambda route: f"{route.method} {route.path}")
async def test_no_input_makes_the_server_fail(light_api, route):
    chance = random.Random(route.path)
    schema = json_schema(route.body or route.query)
    remote = light_api.context.service.settings.remotes[0].url
    good = {"text": "Hi.", "input": "Hi.", "take": 1, "url": remote, "values": {}, "voice": "a"}
    for _ in range(100 if route.method == "PATCH" else 60):
        values = {name: good.get(name) for name in schema.get("required", ())}
        if "revision" in values:
            values["revision"] = (await light_api.json("GET", route.path))["revision"]
        name, junk = chance.choice([*schema["properties"], "other"]), chance.choice(JUNK)
        if "values" in values and chance.random() < 0.8:
            name = chance.choice(NAMES)
            values["values"] = {name: junk}
        else:
            values[name] = junk
        query = {k: str(v).encode(errors="replace").decode() for k, v in values.items()}
        sent = {"json": values} if route.body else {"params": query}
        async with light_api.http.request(route.method, route.path, **sent) as response:
            answer = (await response.read()).decode(errors="replace")
        assert response.status < 500, (name, junk, answer)
        if response.status == 400:
            names = (name, "entries", "nothing to say", "is not a setting")
            assert any(each in answer for each in names), (name, junk, answer)


async def test_a_body_that_is_no_json_object_is_refused(light_api):
    for route in (route for route in ROUTES if route.body):
        for data in (b"", b"[]", b"{", b"\xff", b"[" * 100_000, b'{"a": %s}' % (b"9" * 5000)):
            headers = {"Content-Type": "application/json"}
            answer = await light_api.http.request(
                route.method, route.path, data=data, headers=headers
            )
            assert answer.status == 400
