import json
import os
import shlex

import pytest

from tests.manual import blocks
from tests.support import run_command


@pytest.fixture
def text(tmp_path):
    return lambda *words, **options: run_command("text", *words, "--data-dir", tmp_path, **options)


def example(heading, kind):
    return blocks("docs/voices-and-text.md", heading, kind)[0]


def test_the_manuals_command_prints_what_the_manual_shows(text):
    command, shown = example("What is spoken", "console").split("\n", 1)
    words = shlex.split(command.removeprefix("$ wyoming-vibevoice text"))
    assert text(*words, check=True).stdout.decode() == shown


@pytest.mark.parametrize("kind", ["ini", "csv"])
def test_the_manuals_pronunciations_are_used(text, tmp_path, kind):
    (tmp_path / "pronunciations.txt").write_text(example("Your own pronunciations", kind), "utf-8")
    said = text("Zigbee und Hue.", "--lang=de", check=True)
    assert (said.stdout, said.stderr) == (b"zig bee und Hju.\n", b"")


def test_json_has_each_sentence_as_written_and_as_spoken(text):
    said = text("Ja. Es sind **-0.4 °C** am 3. Mai!", "--lang", "de", "--json", check=True)
    assert json.loads(said.stdout) == [
        {"written": "Ja.", "spoken": "Ja."},
        {
            "written": "Es sind **-0.4 °C** am 3. Mai!",
            "spoken": "Es sind minus null Komma vier Grad Celsius am dritten Mai!",
        },
    ]


@pytest.mark.parametrize("written", ["-5°C", "-0.4", "- Milk", "-$5", "---\nHi"])
def test_a_text_may_start_with_a_dash(text, written):
    [entry] = json.loads(text(written, "--json", check=True).stdout)
    assert entry["written"] == written


def test_standard_input_is_read_in_the_voices_language_with_pronunciations(text, tmp_path):
    (tmp_path / "pronunciations.txt").write_text("Hue = iú\noops\n")
    said = text("-", "--voice=SP-spk0_woman", input=b"Hue\n21 luces", check=True)
    assert said.stdout.decode() == "iú.\nveintiuna luces.\n"
    assert b"pronunciations.txt, line 2" in said.stderr


def test_text_is_utf_8_in_any_locale(text):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert text("Tür 5", "--lang=de", env=ascii_only).stdout.decode() == "Tür fünf.\n"


def test_an_unknown_language_is_mentioned(text):
    said = text("**5** kr", "--lang=sv", check=True)
    assert said.stdout == b"5 kr.\n"
    assert b"no rules for the language 'sv'" in said.stderr


def test_it_imports_nothing_heavy(text):
    imports = text("1", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, check=True).stderr
    modules = {line.split()[-1] for line in imports.decode().splitlines()}
    assert "babel" in modules
    assert not modules & {"torch", "numpy", "aiohttp"}
