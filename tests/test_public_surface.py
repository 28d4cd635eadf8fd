"""What programs may rely on: `surface/` reads it, and `data/public-surface.txt` promises it.

docs/compatibility.md says how to add to it.
"""

import hashlib
import re
from pathlib import Path

import pytest

from tests.server.conftest import start_api
from tests.surface import clients, command_line, protocols
from wyoming_vibevoice import client
from wyoming_vibevoice.cli import flags

__all__ = ["start_api"]

DATA = Path(__file__).parent / "data"
FROM_THE_CODE = {
    "Commands and flags": command_line.commands_and_flags,
    "Environment variables": command_line.environment_variables,
    "Settings": command_line.settings,
    "Add-on": command_line.add_on,
    "Error codes": protocols.error_codes,
    "Python client": clients.python_client,
    "Browser module": clients.browser_module,
}
FROM_A_SERVER = {
    "Wyoming": protocols.wyoming,
    "HTTP routes": protocols.http_routes,
    "HTTP answers": protocols.http_answers,
    "WebSocket": protocols.websocket,
    "Metrics": protocols.metrics,
}


def assert_as_listed(section, found):
    listing = (DATA / "public-surface.txt").read_text(encoding="utf-8")
    _, *parts = re.split(r"^## (.+)\n", listing, flags=re.M)
    listed = dict(zip(parts[::2], parts[1::2], strict=True)).get(section, "")
    promised, found = set(filter(None, listed.splitlines())), set(found)
    place, complaints = f"'## {section}' in tests/data/public-surface.txt", []
    if gone := sorted(promised - found):
        advice = "Put them back, or give the upgrade step in CHANGELOG.md and change their lines"
        complaints += [f"BROKEN PROMISE: programs rely on these. {advice} under {place}.", *gone]
    if new := sorted(found - promised):
        complaints += [f"Not promised yet. To promise these, add them to {place}.", *new]
    if complaints:
        pytest.fail("\n".join(complaints), pytrace=False)


@pytest.fixture
async def api(fake, start, start_api):
    """Over two fake remotes, of which the first is `api.first`."""
    first, second = await fake(), await fake(voices={"other": ["en_US"]})
    api = await start_api(await start(first, second, cache=True, render_ahead=False))
    api.first = first
    return api


@pytest.mark.parametrize("section", FROM_THE_CODE)
def test_the_code_keeps_its_promises(section):
    assert_as_listed(section, FROM_THE_CODE[section]())


@pytest.mark.parametrize("section", FROM_A_SERVER)
async def test_a_server_keeps_its_promises(api, section):
    assert_as_listed(section, await FROM_A_SERVER[section](api))


def test_a_command_keeps_its_promises(tmp_path):
    assert_as_listed("Exit statuses and output", command_line.exit_statuses_and_output(tmp_path))


def test_stored_files_stay_frozen():
    frozen = (path for path in DATA.iterdir() if re.search(r"-v\d+\b", path.name))
    found = [f"{p.name} {hashlib.sha256(p.read_bytes()).hexdigest()[:16]}" for p in frozen]
    assert_as_listed("Stored files", found)


def test_a_removal_is_noticed(monkeypatch):
    monkeypatch.delitem(flags.COMMANDS, "voices")
    with pytest.raises(pytest.fail.Exception, match=r"^BROKEN PROMISE.*\nvoices\nvoices --cat"):
        assert_as_listed("Commands and flags", command_line.commands_and_flags())


def test_an_addition_is_noticed(monkeypatch):
    monkeypatch.setattr(client.Client, "shout", lambda self: None, raising=False)
    with pytest.raises(pytest.fail.Exception, match=r"^Not promised yet.*\nClient\.shout"):
        assert_as_listed("Python client", clients.python_client())
