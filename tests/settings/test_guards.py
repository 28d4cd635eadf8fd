"""A damaged settings file takes no guard away, and no secret of a URL is shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wyoming_vibevoice.cli import main
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import SettingsSource, masked
from wyoming_vibevoice.settings.access import admits

TOKEN = "a-token-for-the-tests"
LINES = [f"token: {TOKEN}\n", "cache: off\n", "allow_clients: 192.0.2.0/25, 192.0.2.215\n"]


@pytest.fixture
def source(tmp_path):
    return SettingsSource({"data_dir": str(tmp_path)})


def reload(source, before, after):
    source.path.write_text(before)
    running = source.read()
    source.path.write_text(after)
    return source.reread(running)


@pytest.mark.parametrize("text", ["".join(LINES), "".join(reversed(LINES))])
def test_wherever_the_file_is_cut_the_guards_hold(source, text):
    for length in range(len(text)):
        try:
            now = reload(source, text, text[:length]).settings
        except SettingsError:  # the old settings stay
            continue
        assert now.token.matches(TOKEN)
        assert not now.cache
        assert not any(admits(now.allow_clients, f"192.0.2.{n}") for n in (128, 200, 255))
        assert not admits(now.allow_clients, "192.0.3.1")


@pytest.mark.parametrize(
    ("before", "after", "running"),
    [
        ("127.0.0.0/30", "127.0.0.0/3", "127.0.0.0/30"),
        ("fd00::/64", "fd00::/6", "fd00::/64"),
        ("192.0.2.9,127.0.0.0/30,192.0.2.1", "192.0.2.9,127.0.0.0/3", "192.0.2.9,127.0.0.0/30"),
        ("127.0.0.0/30", "127.0.0.0/3,192.0.2.1", "127.0.0.0/30,192.0.2.1"),
        ("127.0.0.25", "127.0.0.2", "127.0.0.2"),
        ("127.0.0.0/30", "127.0.0.0", "127.0.0.0"),
        ("127.0.0.0/30", "127.0.0.0/8", "127.0.0.0/8"),
    ],
)
def test_only_a_cut_that_widens_a_network_waits_even_after_other_saves(
    source, before, after, running
):
    found = reload(source, f"allow_clients: {before}\n", f"allow_clients: {after}")
    source.update({"tail_ms": 100})
    for each in (found, source.reread(found.settings)):
        assert str(each.settings.allow_clients) == running
        assert each.waiting == each.cut_short == (set() if after == running else {"allow_clients"})


@pytest.mark.parametrize("empty", ["", '""', "[]", '" , "', '[""]'])
def test_an_empty_list_of_clients_opens_and_counts_as_a_removal(source, empty):
    found = reload(source, "allow_clients: 192.0.2.1", f"allow_clients: {empty}")
    assert not source.read().allow_clients
    assert found.settings.allow_clients == ("192.0.2.1",)
    assert (found.waiting, found.cut_short) == ({"allow_clients"}, set())


def test_an_empty_token_is_a_mistake(source):
    with pytest.raises(SettingsError, match="line 1: token must be text of 16"):
        reload(source, LINES[0], 'token: ""')


@pytest.mark.parametrize(
    ("name", "value", "waits"),
    [
        ("token", TOKEN[:16], True),
        ("token", f"{TOKEN}-2", False),
        ("allow_clients", "192.0.2.0/2", True),
        ("allow_clients", "", True),
        ("allow_clients", "192.0.2.21", False),
    ],
)
def test_the_command_says_which_new_guard_takes_a_restart(source, capsys, name, value, waits):
    source.path.write_text("".join(LINES))
    main(["settings", "set", name, value, f"--data-dir={source.path.parent}"])
    assert ("restart" in capsys.readouterr().out) == waits


def test_what_is_no_guard_follows_the_file(source):
    found = reload(source, "".join(LINES) + "steps: 9\n", "cfg: 2\nallow_clients: []\n")
    assert (found.settings.steps, found.settings.cfg) == (5, 2)
    assert found.waiting == {"token", "allow_clients", "cache"}


@pytest.mark.parametrize("clients", ["192.0.2.21\n", "192.0.2.0/25", "198.51.100.0/24"])
def test_a_guard_can_be_replaced(source, clients):
    after = f"token: new-{TOKEN}\ncache: on\nallow_clients: {clients}"
    found = reload(source, "".join(LINES), after)
    assert (found.settings, found.waiting) == (source.read(), set())


@pytest.mark.parametrize("line", ["token: #abcdefghijklmnopq", "token:", "token: ~"])
def test_a_token_without_a_value_is_a_mistake(source, line):
    source.path.write_text(f"cfg: 2\n{line}\n")
    with pytest.raises(SettingsError, match=r"line 2: \w+ has no value") as caught:
        source.read()
    assert "abcdef" not in str(caught.value)
    assert source.update({}, remove=[caught.value.name]).cfg == 2


@pytest.mark.parametrize("link", ["data", "data/settings.yaml"])
def test_a_broken_link_stops_the_start_and_is_not_written_through(tmp_path, capsys, link):
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / "unmounted" / "mine")
    for command in (["voices"], ["settings", "set", "cfg", "2"]):
        assert main([*command, f"--data-dir={tmp_path / 'data'}"]) == 2
        assert "unmounted/mine, which is missing" in capsys.readouterr().err
    assert not (tmp_path / "unmounted").exists()


def test_the_command_says_that_removing_a_guard_takes_a_restart(source, tmp_path, capsys):
    source.path.write_text("".join(LINES) + "cfg: 2\n")
    main(["settings", "unset", "token", "cache", "allow_clients", "cfg", f"--data-dir={tmp_path}"])
    told = ["restart" in line for line in capsys.readouterr().out.splitlines()]
    assert told == [True, True, True, False]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://h/v1?user=me@example.org&key=SECRET", "http://***"),
        ("http://me:SECRET@h:80?user=me&key=SECRET", "http://***@h:80?***"),
        ("http://u:12?SECRET@h/v1", "http://***"),
        ("http://u:12/SECRET#x@h/v1", "http://***"),
        ("http://h/v1#key=SECRET", "http://h/v1#***"),
        ("http://me:SECRET?x@h/v1", "http://***"),
        ("http://me:x@SECRET#x@h/v1", "http://***"),
        ("gpu=tcp://me:SEC/RET@h:1", "gpu=tcp://***@h:1"),
        ("http://[::1]:80/v1", "http://[::1]:80/v1"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert masked(url) == shown


@given(st.lists(st.text("@?#&=:/1a\n", max_size=4), min_size=4, max_size=4))
def test_no_punctuation_uncovers_a_password_or_a_key(noise):
    assert "SECRET" not in masked("http://me:{}SECRET{}@h/v1?{}key=SECRET{}".format(*noise))
