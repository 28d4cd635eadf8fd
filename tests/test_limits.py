"""The list in docs/limits.md, and the limits of an HTTP connection.

A comment in each item of the list names the constants or fields that its figures stand for.
"""

import asyncio
import pkgutil
import re
import socket
from contextlib import AsyncExitStack, suppress
from dataclasses import fields
from pathlib import Path

import psutil
import pytest
from yarl import URL

from tests.server.conftest import light_api, start_api
from tests.support import set_limits, until
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.reading import MAX_NAME_CHARS
from wyoming_vibevoice.settings import flag
from wyoming_vibevoice.settings.schema import NAMES

__all__ = ["light_api", "start_api"]

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "wyoming_vibevoice"
PAGE = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
ITEMS = re.findall(r"(?m)^- .*", PAGE)
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "MB": 10**6}
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def constants_in(text):
    return " ".join(re.findall("<!--(.*?)-->", text)).split()


def test_each_figure_is_that_of_its_constant():
    assert ITEMS
    for limit in ITEMS:
        figures = re.findall(r"(\d+(?:[,.]\d+)*) ?(\w*)", re.sub("<!--.*?-->|`.*?`", "", limit))
        stated = [float(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in figures]
        real = [pkgutil.resolve_name(f"{PACKAGE.name}.{name}") for name in constants_in(limit)]
        assert stated == real, limit
        assert real or any(f"`{flag(name)}`" in limit for name in NAMES), limit


def test_no_limit_of_a_front_door_is_left_out():
    declared = {
        ".".join((*path.relative_to(PACKAGE).with_suffix("").parts, name))
        for path in (PACKAGE / "server").rglob("*.py")
        for name in re.findall(r"(?m)^(MAX_\w+|SILENCE_S|UNREAD_S) =", path.read_text("utf-8"))
    }
    refuse_nothing = (
        "describe_s",
        "busy_describe_s",
        "busy_voices_age_s",
        "status_every_s",
        "kept_replies",
    )
    limits = [field.name for field in fields(ServerLimits) if field.name not in refuse_nothing]
    declared |= {f"server.limits.ServerLimits.{name}" for name in limits}
    assert declared - set(constants_in(PAGE)) == set()


@pytest.mark.parametrize(
    ("path", "asked"),
    [
        ("/api/text", {"text": "Hi."}),
        ("/v1/audio/speech", {"input": "Hi.", "response_format": "pcm"}),
    ],
)
async def test_http_has_wyomings_limit_on_a_name(light_api, path, asked):
    for chars, status in ((MAX_NAME_CHARS, 200), (MAX_NAME_CHARS + 1, 400)):
        body = asked | {"lang": "en-".ljust(chars, "x")}
        async with light_api.http.post(path, json=body) as response:
            assert response.status == status, await response.text()
            await response.read()


@pytest.fixture
async def connect(light_api):
    """`await connect(data)` gives the reader and the writer of a connection that has sent that."""

    async def connect(data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(light_api.url).port)
        stack.callback(writer.close)
        writer.write(data)
        return reader, writer

    async with AsyncExitStack() as stack:
        yield connect


async def status_of(reader):
    return int((await reader.readuntil(b"}")).split()[1])


async def rest_of(reader):
    """Once the server has closed the connection."""
    with suppress(ConnectionResetError):
        return await reader.read()
    return b""


@pytest.mark.parametrize("begun", [b"", HEALTH[:-2]], ids=["silent", "half a request"])
async def test_an_idle_connection_is_closed(light_api, connect, begun):
    set_limits(light_api.context, keep_alive_s=0.05)
    reader, writer = await connect(HEALTH)
    assert await status_of(reader) == 200
    writer.write(begun)
    async with asyncio.timeout(
        light_api.context.limits.headers_s / 2
    ):  # so that it was not that limit
        assert await rest_of(reader) == b""


async def test_a_client_that_reads_no_answer_is_cut_off(light_api):
    set_limits(light_api.context, tcp_unread_s=0.2)
    address = ("127.0.0.1", URL(light_api.url).port)
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(address)
        deaf.sendall(HEALTH.replace(b"/health", b"/openapi.json") * 4)

        def is_held():
            ends = ((each.laddr, each.raddr) for each in psutil.Process().net_connections("tcp4"))
            return (address, deaf.getsockname()) in ends

        await until(is_held)
        await until(lambda: not is_held())


@pytest.fixture
async def only_client(light_api, connect):
    set_limits(light_api.context, max_connections=1, max_refused=1, headers_s=3600, refused_s=3600)
    reader, writer = await connect(HEALTH)
    assert await status_of(reader) == 200
    yield
    writer.write(HEALTH)
    assert await status_of(reader) == 200


async def test_a_surplus_connection_is_told_and_closed(only_client, connect):
    reader, _ = await connect(HEALTH)
    answer = await reader.read()
    assert answer.startswith(b"HTTP/1.1 429")
    assert b"Retry-After: 1\r\n" in answer


async def test_a_silent_surplus_connection_is_not_waited_for(light_api, only_client, connect):
    set_limits(light_api.context, refused_s=0.01)
    reader, _ = await connect()
    assert await rest_of(reader) == b""


async def test_connections_past_the_surplus_are_dropped(only_client, connect):
    told, writer = await connect()
    dropped, _ = await connect()
    assert await rest_of(dropped) == b""
    writer.write(HEALTH)
    assert await status_of(told) == 429
