import os
import shutil
from dataclasses import replace
from functools import partial

import pytest

from tests.support import PIPER_VOICE, local_settings, spoken, until, who_speaks
from wyoming_vibevoice.errors import DownloadError
from wyoming_vibevoice.server.http.api.engine_facts import pool_facts
from wyoming_vibevoice.speech.pool.limits import PoolLimits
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
        (None, "zu", "en-Ben_man", "named no voice"),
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


async def offered(service):
    return [voice.name for voice in await service.resolver.voices()]


async def test_a_damaged_file_is_not_offered_until_it_is_mended(
    start, tiny, tmp_path, piper_files, caplog
):
    service = await start(model=tiny, precision="float32")
    (folder := tmp_path / "voices").mkdir()
    settings, weights = piper_files
    ada = (tiny / "voices" / "en-Ada_woman.pt").read_bytes()
    (folder / "cut.pt").write_bytes(ada[:-30])
    (folder / "unfit.pt").write_bytes(ada.replace(b"/data/1", b"/data/x"))  # only loading shows it
    (folder / "half.onnx").write_bytes(weights.read_bytes()[:100_000])
    shutil.copy(settings, folder / "half.onnx.json")
    (folder / "bare.onnx").symlink_to(weights)
    os.mkfifo(folder / "pipe.pt")
    assert await who_speaks(service, "unfit") == "en-Ada_woman"
    mine = {"cut", "unfit", "half", "bare"}
    assert not {*mine, "pipe"} & set(await offered(service))
    assert "bare is not offered" in caplog.text and "bare.onnx.json is missing" in caplog.text

    for name in ("cut.pt", "unfit.pt"):
        (folder / name).write_bytes(ada)
    (folder / "half.onnx").unlink()
    (folder / "half.onnx").symlink_to(weights)
    shutil.copy(settings, folder / "bare.onnx.json")
    assert mine <= set(await offered(service))


@pytest.mark.parametrize(
    ("wanted", "on_disk", "fallback"),
    [
        ("en-Carter_man", ["john", "ljspeech"], "john"),
        ("am_adam", ["john", "ljspeech"], "john"),
        ("en-Emma_woman", ["john", "ljspeech"], "ljspeech"),
        ("en-Carter_man", ["ljspeech"], "ljspeech"),
        ("en-Emma_woman", ["john"], "john"),
        ("en-Carter_man", [], "john"),
        ("en-Emma_woman", [], "ljspeech"),
    ],
)
async def test_a_fallback_is_on_the_disk_and_a_mans_for_a_mans(tmp_path, wanted, on_disk, fallback):
    (folder := tmp_path / "models" / "piper").mkdir(parents=True)
    for speaker in on_disk:
        (folder / f"en_US-{speaker}-medium.onnx").touch()
    resolver = SpeechService(local_settings(tmp_path, engine="piper")).resolver
    assert (await resolver.resolve(wanted, "en")).voices[0].name == f"en_US-{fallback}-medium"
    resolver = SpeechService(local_settings(tmp_path)).resolver
    pipers = [v.name for v in (await resolver.resolve(wanted, "en")).voices if v.engine == "piper"]
    assert pipers[0] == f"en_US-{fallback}-medium"


async def test_another_of_its_language_speaks_for_a_default_voice_or_the_status_says_so(
    start, piper_data
):
    limits = PoolLimits(quiet_s=0.01)
    values = {"engine": "piper", "voice": "de_DE-thorsten-medium", "pool_limits": limits}
    service = await start(data_dir=piper_data, **values)
    facts = pool_facts(service.pool)
    assert (facts["speaking"]["engine"], facts["verdict"]["level"]) == (None, "unavailable")
    assert "de_DE-thorsten-medium cannot speak: cannot download" in facts["verdict"]["summary"]
    with pytest.raises(DownloadError):
        await spoken(service, "Hallo.")
    assert await who_speaks(service, PIPER_VOICE, text="Hello.") == PIPER_VOICE

    await service.configure(replace(service.settings, voice="en_US-john-medium"))
    await until(lambda: service.pool.routing.voice.name == PIPER_VOICE)
    assert "en_US-john-medium cannot speak" in pool_facts(service.pool)["speaking"]["why"]
    assert await who_speaks(service, text="Hello.") == PIPER_VOICE


async def test_a_fallback_is_fetched_for_each_language_in_use(start, tiny, hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    service = await start(model=tiny, precision="float32", pool_limits=PoolLimits(quiet_s=0.01))
    await spoken(service, "Hola.", "sp-Spk0_woman", engine="vibevoice")  # a preview
    await spoken(service, "Hallo.", "de-Spk0_man")
    service.phrases.book.add("Bonjour.", "fr_FR-siwis-medium")

    def asked():
        return {name.rpartition("/")[2][:2] for name, _ in hub.requests}

    await until(lambda: len(asked()) >= 3)
    assert asked() == {"en", "de", "fr"}


async def test_an_engine_starts_with_its_own_voices_only(tiny, piper_data):
    settings = local_settings(piper_data, model=tiny, engine=["piper", "vibevoice"])
    service = SpeechService(settings)
    for engine in service.engines:
        assert {voice.engine for voice in await service.resolver.usual_of(engine)} == {engine.name}
