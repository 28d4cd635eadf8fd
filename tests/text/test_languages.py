import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.text.cases import LANGUAGES, say
from wyoming_vibevoice.text import language
from wyoming_vibevoice.text.scripts import foreign_script, scripts_of

UNITS_FILE = Path(__file__).parents[1] / "data" / "text" / "home-assistant-units.txt"
UNITS = UNITS_FILE.read_text(encoding="utf-8").splitlines()[1:]
THEIR_OWN_NAMES = {"bar", "bit", "var", "mvar", "kvar", "Beaufort", "bit/s"}


@pytest.mark.parametrize("code", LANGUAGES)
@pytest.mark.parametrize("number", ["1", "2", "25", "-1.5"])
def test_every_unit_of_home_assistant_has_a_name_of_its_own(code, number):
    spoken = {unit: say(f"{number} {unit}", code) for unit in UNITS}
    for unit, words in spoken.items():
        assert words != say(number, code), unit
        assert re.fullmatch(r"(?:[^\W\d_]|[-' \xa0])+[.。]", words), unit
        symbols = re.findall(r"[A-Za-z]+", unit) if unit not in THEIR_OWN_NAMES else []
        left = {s for s in symbols if len(s) > 1} & set(re.findall(r"[A-Za-zÀ-ž]+", words))
        assert not left - {"gal", "min", "in"}, unit  # those three are words too
    assert len(set(spoken.values())) >= len(UNITS) - 2  # "°" and "°C" may share a name


@pytest.mark.parametrize(
    ("tag", "spoken"),
    [("en", "April third"), ("EN_us", "April third"), ("en-GB", "March fourth")],
)
def test_the_region_decides_the_order_of_a_date(tag, spoken):
    assert say("04/03/2026", tag).startswith(spoken)


@pytest.mark.parametrize("tag", [None, "", "sv", "common", "../de", "german", "\x00"])
def test_a_tag_without_a_file_is_no_language(tag):
    assert language.load_language(tag) is None


def test_a_new_language_is_a_file_and_nothing_else(tmp_path):
    package = language.FOLDER.parents[1]
    copy = shutil.copytree(package, tmp_path / package.name, copy_function=os.symlink)
    shutil.copy(
        language.FOLDER / "nl.toml", copy / language.FOLDER.relative_to(package) / "af.toml"
    )
    code = "from tests.text.cases import say; print(say('-7 °C', 'af'))"
    env = os.environ | {"PYTHONPATH": f"{tmp_path}:{package.parent}", "PYTHONSAFEPATH": "1"}
    said = subprocess.check_output([sys.executable, "-B", "-c", code], env=env, text=True)
    assert said == "min sewe grade Celsius.\n"


@pytest.mark.parametrize(
    ("text", "code", "script"),
    [
        ("Свет на кухне включён.", "en", "Cyrillic"),
        ("電気をつけました。", "de", "Japanese"),
        ("불을 켰습니다.", "ja", "Hangul"),
        ("電気をつけました。", "ja", None),
        ("Turned on the lights.", "ko", None),
        ("Now playing Кино on the kitchen speaker.", "en", None),
        ("Свет на кухне включён.", "ru", None),
    ],
)
def test_a_script_that_the_voice_cannot_speak_is_noticed(text, code, script):
    assert foreign_script(text, scripts_of([code])) == script
