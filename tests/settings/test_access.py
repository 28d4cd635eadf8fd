import pytest

from wyoming_vibevoice.cli import main
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import SettingsSource, make_settings
from wyoming_vibevoice.settings.access import TOKEN_VARIABLE, admits

TOKEN = "PRIVATE-and-long-enough"


def test_listening_beyond_loopback_needs_a_token():
    with pytest.raises(SettingsError, match=r"--http .*--token"):
        make_settings({"http": "0.0.0.0:7860"})
    assert make_settings({"http": "0.0.0.0:7860", "token": TOKEN}).token.matches(TOKEN)


def test_the_variable_ranks_between_the_flag_and_the_file(tmp_path, monkeypatch):
    def token(**flags):
        return SettingsSource({"data_dir": str(tmp_path), **flags}).read().token

    (tmp_path / "settings.yaml").write_text(f"token: file-{TOKEN}")
    monkeypatch.setenv(TOKEN_VARIABLE, "")
    assert token().matches(f"file-{TOKEN}")
    monkeypatch.setenv(TOKEN_VARIABLE, f"variable-{TOKEN}")
    assert token().matches(f"variable-{TOKEN}")
    assert token(token=TOKEN).matches(TOKEN)
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(SettingsError, match=f"{TOKEN_VARIABLE} must be text of 16"):
        token()


def test_a_token_is_never_shown_even_if_it_is_wrong(tmp_path, capsys):
    def run(*words):
        return main(["settings", *words, f"--data-dir={tmp_path}"])

    assert (run("set", "token", TOKEN), run(), run("set", "token", "PRIVATE")) == (0, 0, 2)
    assert run("--token=PRIVATE") == 2
    assert TOKEN in (tmp_path / "settings.yaml").read_text()
    assert "PRIVATE" not in f"{capsys.readouterr()} {make_settings({'token': TOKEN})}"


def test_origins_are_kept_as_browsers_write_them():
    given = "HTTPS://Site.example:443/, http://[::1]:3000"
    origins = make_settings({"allow_origins": given}).allow_origins
    assert origins == ("https://site.example", "http://[::1]:3000")


@pytest.mark.parametrize("name", ["allow_origins", "allow_clients"])
@pytest.mark.parametrize("value", ["*", "null", "site.example", "http://a/b", "192.0.2.0/33", 1])
def test_a_list_of_the_allowed_takes_nothing_vague(name, value):
    with pytest.raises(SettingsError, match=name.replace("_", "-")):
        make_settings({name: value})


def test_a_client_is_known_by_either_form_of_its_address():
    allowed = make_settings({"allow_clients": ["192.0.2.7/24", "fe80::/10"]}).allow_clients
    hosts = ["192.0.2.9", "::ffff:192.0.2.9", "fe80::1%eth0", "198.51.100.1", "::1"]
    assert [admits(allowed, host) for host in hosts] == [True, True, True, False, False]
