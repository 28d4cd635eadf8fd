import shutil
from functools import partial

import pytest

from tests.support import local_settings, who_speaks
from wyoming_vibevoice.speech.service import SpeechService


@pytest.fixture
async def speaks(tiny, tmp_path):
    (tmp_path / "voices").mkdir()
    settings = local_settings(tmp_path, model=tiny, voice="en-Ben_man", precision="float32")
    async with SpeechService(settings) as service:
        yield partial(who_speaks, service)


@pytest.mark.parametrize(
    ("voice", "language", "chosen", "warning"),
    [
        ("de-Spk0_man", None, "de-Spk0_man", ""),
        ("DE-SPK0_MAN", "en", "de-Spk0_man", ""),
        (None, None, "en-Ben_man", ""),
        (None, "ja", "jp-Spk1_woman", "named no voice"),
        (None, "en_IN", "in-Dev_man", "named no voice"),
        (None, "en-GB", "en-Ben_man", "named no voice"),
        (None, "sv", "en-Ben_man", "named no voice"),
        ("sp-Gone_man", None, "sp-Spk0_woman", "no voice 'sp-Gone_man'"),
        ("de_DE-eva-low", None, "de-Spk0_man", "no voice 'de_DE-eva-low'"),
        ("nobody", "es-MX", "sp-Spk0_woman", "no voice 'nobody'"),
        ("../a\nb", None, "en-Ben_man", r"no voice '../a\nb'"),
        ("de_DE-thorsten-medium", None, "de-Spk0_man", "cannot download"),
    ],
)
async def test_the_closest_voice_speaks_with_one_warning(
    speaks, caplog, voice, language, chosen, warning
):
    assert [await speaks(voice, language) for _ in range(2)] == [chosen] * 2
    told = [record.message for record in caplog.records if record.module == "voices"]
    assert len(told) == bool(warning)
    assert warning in "".join(told)


async def test_a_dropped_in_voice_works_at_once_and_after_a_repair(speaks, tiny, tmp_path, caplog):
    path = tmp_path / "voices" / "de-Mine.pt"
    path.write_text("half copied")
    assert await speaks("de-Mine") == "de-Spk0_man"
    assert f"cannot use the voice file {path}" in caplog.text
    shutil.copy(tiny / "voices" / "en-Ada_woman.pt", path)
    assert await speaks("de-Mine") == "de-Mine"
