"""The OpenAPI document, from the routes' own declarations."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from wyoming_vibevoice import __version__
from wyoming_vibevoice.server.http.api.openapi_responses import ANSWERS, FAILURES, schema_of
from wyoming_vibevoice.server.http.guard import is_public
from wyoming_vibevoice.server.http.routes import Route, Values
from wyoming_vibevoice.settings.json_schema import Json, json_schema

NOTES = tomllib.loads(Path(__file__).with_name("openapi_notes.toml").read_text("utf-8"))
_TEXT = {"type": "string"}
_COMPONENTS = {
    "securitySchemes": {
        "header": {"type": "http", "scheme": "bearer"},
        "query": {"type": "apiKey", "in": "query", "name": "token"},
    },
    "schemas": {name: schema_of(shape) for name, shape in FAILURES.items()},
}


def with_document(routes: Sequence[Route]) -> list[Route]:
    """Those routes, and the one that describes them all."""

    async def serve(request: web.Request, _: Values) -> web.Response:
        return web.json_response(described)

    every = [*routes, Route("GET", "/openapi.json", "This document", serve)]
    described = _document(every)
    return every


def _document(routes: Sequence[Route]) -> Json:
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "wyoming-vibevoice", "version": __version__},
        "servers": [{"url": "."}],  # also behind a proxy that adds a prefix
        "security": [{}, {"header": []}, {"query": []}],  # as the server has a token or not
        "paths": paths,
        "components": _COMPONENTS,
    }


def _operation(route: Route) -> Json:
    operation: Json = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"\w+", route.path)]),
        "summary": route.summary,
        "parameters": _parameters(route),
        "responses": _responses(route),
    }
    if note := NOTES.get(f"{route.method} {route.path}"):
        operation["description"] = note
    if route.body:
        content = {"application/json": {"schema": json_schema(route.body)}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation | ({"security": []} if is_public(route.path) else {})


def _parameters(route: Route) -> list[Json]:
    query = json_schema(route.query) if route.query else {}
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    return in_path + [
        {"name": name, "in": "query", "required": name in query.get("required", ())}
        | {"description": schema.get("description", ""), "schema": schema}
        for name, schema in query.get("properties", {}).items()
    ]


def _responses(route: Route) -> Json:
    shape = "OpenAiFailure" if route.path.startswith("/v1/") else "Failure"
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{shape}"}}}
    failure = {"default": {"description": "A failure", "content": content}}
    if not route.produces:
        return {"101": {"description": "A WebSocket"}, **failure}
    bodies: Json = {kind: {} for kind in route.produces}
    if answer := ANSWERS.get(f"{route.method} {route.path}"):
        bodies["application/json"] = {"schema": schema_of(answer)}
    success = {"description": "Success", "content": bodies}
    unready = {"503": success | {"description": "Not ready"}} if route.path == "/health" else {}
    return {"200": success, **unready, **failure}
