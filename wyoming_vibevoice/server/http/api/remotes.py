"""Remote engines as a client describes them: with masks for the secrets that it never sees."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aiohttp import web

from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.remote.faults import ITSELF
from wyoming_vibevoice.errors import BusyError, RemoteError
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.routes import BadParameter, Route, Values
from wyoming_vibevoice.settings import BadSetting, Remote, masked
from wyoming_vibevoice.settings.engines import REMOTE
from wyoming_vibevoice.settings.plain import MASK, entry_of
from wyoming_vibevoice.settings.schema import check
from wyoming_vibevoice.speech.pool.probe import check_remote

MAX_TESTS = 8  # at once
_TESTS = web.AppKey("tests of remotes", asyncio.Semaphore)


def setup(app: web.Application) -> None:
    app[_TESTS] = asyncio.Semaphore(MAX_TESTS)


def unmasked(entries: object, saved: Sequence[Remote]) -> list[Values]:
    remotes = enumerate(check("remotes", entries))
    return [entry_of(_with_secrets(remote, saved, ["remotes", n])) for n, remote in remotes]


def check_reachable(url: str, path: Sequence[Any]) -> None:
    """A socket's owner counts on its permissions, which are this process's and not the client's."""
    if url.startswith("unix://"):
        raise _bad(path, "can be unix:// only in the settings file or a flag")


async def check_not_itself(
    app: web.Application, entries: list[Values], saved: Sequence[Remote]
) -> None:
    """Asks each new address. No other failure counts, since a remote may be off for now."""

    async def is_itself(remote: Remote) -> bool:
        try:
            if all(remote.url != old.url for old in saved):
                await remote_engine(remote, instance=app[CONTEXT].service.pool.instance).load()
        except RemoteError as error:
            return error.cause == ITSELF
        return False

    found = await asyncio.gather(*map(is_itself, check("remotes", entries)))
    if any(found):
        problem = "leads to this server itself; a remote must be another server"
        raise _bad(["remotes", found.index(True), "url"], problem)


def _with_secrets(remote: Remote, saved: Sequence[Remote], path: list[Any]) -> Remote:
    """A stored secret goes only to the address that it was stored with."""
    typed = remote.api_key or ""
    if typed != MASK and (typed.startswith(MASK) or typed.endswith(MASK)):
        problem = f"still has the {MASK} that stands for the saved key; send the new key alone"
        raise _bad([*path, "api_key"], problem)
    same = [old for old in saved if remote.url == masked(old.url)]
    if old := min(same, key=lambda old: old.name != remote.name, default=None):
        key = old.api_key if remote.api_key == MASK else remote.api_key
        return replace(remote, url=old.url, api_key=key)
    check_reachable(remote.url, [*path, "url"])
    if MASK in remote.url:
        raise _bad([*path, "url"], f"has changed, so write out the part shown as {MASK}")
    if remote.api_key == MASK:
        raise _bad([*path, "api_key"], "must be entered again, as the url has changed")
    return remote


def _bad(path: Sequence[Any], problem: str) -> BadSetting:
    return BadSetting(str(path[-1]), problem, path)


async def _test(request: web.Request, values: Values) -> web.Response:
    context, tests = request.app[CONTEXT], request.app[_TESTS]
    saved = await asyncio.to_thread(context.source.read_or, context.service.settings)
    try:
        remote = _with_secrets(check("remotes", [values])[0], saved.remotes, [])
    except BadSetting as error:
        raise BadParameter(error.name, error.problem) from None
    if tests.locked():
        raise BusyError(f"{MAX_TESTS} remotes are being tested", 2)
    pool = context.service.pool
    engine = remote_engine(remote, instance=pool.instance)
    try:
        async with tests:
            await check_remote(engine, saved, pool.limits.probe_s)
    except RemoteError as error:
        return web.json_response({"ok": False, "error": str(error), "voices": []})
    names = [voice.name for voice in engine.voices()]
    return web.json_response({"ok": True, "error": None, "voices": names})


ROUTES = [Route("POST", "/api/remotes/test", "Have a remote speak, unsaved", _test, body=REMOTE)]
