"""The user's region: from the settings, or else from Home Assistant's country."""

import pytest

from tests.support import local_settings, spoken
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.info import describe
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import spoken_form


@pytest.mark.parametrize(
    ("setting", "country", "language", "month"),
    [
        (None, None, None, "April"),
        ("GB", None, None, "March"),
        (None, "GB", None, "March"),
        ("US", "GB", None, "April"),
        ("GB", None, "en", "March"),
        ("GB", None, "en-US", "April"),
    ],
)
async def test_the_region_orders_a_date(fake, start, setting, country, language, month):
    service = await start(box := await fake(), region=setting)
    service.country = country
    await spoken(service, "04/03/2027", "fake", language)
    assert box.requests[-1].text.startswith(month)


@pytest.mark.parametrize(
    ("tag", "region", "text", "words"),
    [
        ("en-US", "DE", "04/03/2027", "March fourth"),
        ("en-US", "SE", "04/03/2027", "March fourth"),
        ("en-US", "DE", "1,500 W", "one thousand five hundred watts"),
        ("en-GB", "BO", "04/03/2027", "March fourth"),
        ("fr", "CA", "04/03/2027", "quatre mars"),
        ("de", "US", "04/03/2027", "März"),
        ("de-DE", "AT", "04.01.2027", "Jänner"),
        ("es-ES", "MX", "1,500 W", "mil quinientos"),
    ],
)
def test_a_language_keeps_what_the_region_does_not_decide(tmp_path, tag, region, text, words):
    assert words in spoken_form(text, Library(tmp_path, region).preparer(tag))


def test_the_pronunciations_of_the_region_and_of_the_voice_both_apply(tmp_path):
    (tmp_path / "pronunciations.txt").write_text(
        "[en-US]\nfoo = one\nbar = two\n[en-GB]\nbar = six"
    )
    assert spoken_form("foo bar", Library(tmp_path, "GB").preparer("en-US")) == "one six."


@pytest.mark.parametrize("written", ["GB", "gb", " UK", "en-GB", "en_GB"])
def test_a_region_may_be_written_as_people_do(tmp_path, written):
    assert local_settings(tmp_path, region=written).region == "GB"


@pytest.mark.parametrize("written", ["Britain", "EN", "GBR"])
def test_anything_else_is_refused(tmp_path, written):
    with pytest.raises(SettingsError, match="must be a country's code"):
        local_settings(tmp_path, region=written)


async def test_home_assistant_is_offered_the_usual_regions_and_the_users(fake, start):
    voices = {"anna": ["de"], "eva": ["es_ES"], "sam": ["en_IN"]}
    service = await start(await fake(voices=voices), region="NL")
    listed = (await describe(service, ServerLimits())).data["tts"][0]["voices"]
    tags = {voice["name"]: voice["languages"] for voice in listed}
    assert {"de", "de-DE", "de-AT", "de-CH"} <= set(tags["anna"]) and "es-MX" in tags["eva"]
    assert tags["sam"][:2] == ["en-IN", "en"] and {"en-GB", "en-US", "en-NL"} <= set(tags["sam"])

    relaying = await start(await fake(voices=tags, program="vibevoice"))
    assert relaying.engines[0].voices()[-1].languages == ("en-IN", "en")
