import os
import random
import sys
import zipfile

import pytest
import torch
from standin import make_config
from voice_writer import seeded_voice, write_voice

from wyoming_vibevoice.errors import VoiceError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "en-Test.pt"


@pytest.fixture
def voice():
    return seeded_voice(make_config("tiny"), 4, 6)


def test_a_voice_is_read_without_transformers(model, voice, path):
    write_voice(voice, path)
    prefix = model.read_voice(path)
    cache = voice["tts_lm"]["past_key_values"]
    assert torch.equal(prefix.upper[2, 0], cache.key_cache[2][0].float())
    assert torch.equal(prefix.upper[1, 1], cache.value_cache[1][0].float())
    hidden = voice["neg_tts_lm"]["last_hidden_state"]
    assert torch.equal(prefix.negative_condition, hidden[:, -1].float())
    assert "transformers" not in sys.modules


def test_a_pickle_cannot_run_code(model, voice, path, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_voice(voice | {"neg_lm": MakesAFolder()}, path)
    with pytest.raises(VoiceError, match=r"names \w+\.mkdir"):
        model.read_voice(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda v: v.pop("tts_lm"), "lacks 'tts_lm'"),
        (lambda v: v.update(lm=v["tts_lm"]), "lm has 3 layers, but the model has 1"),
        (lambda v: v["lm"]["past_key_values"].key_cache[0].fill_(torch.inf), "not finite"),
        (lambda v: v["neg_tts_lm"].update(last_hidden_state="text"), "does not hold the tensors"),
        (lambda v: v.update(seeded_voice(make_config("full"), 1, 1)), "4 layers"),
        (lambda v: v.update(seeded_voice(make_config("tiny"), 2049, 1)), "limit is 2048"),
    ],
)
def test_what_is_wrong_with_a_voice_is_said(model, voice, path, edit, message):
    edit(voice)
    write_voice(voice, path)
    with pytest.raises(VoiceError, match=rf"en-Test\.pt.*{message}"):
        model.read_voice(path)


def test_an_archive_that_unpacks_too_far_is_refused(model, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("voice/data/0", bytes(65 << 20))
    with pytest.raises(VoiceError, match="more than 64 MiB"):
        model.read_voice(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # escapes in damaged pickle strings
def test_a_damaged_index_loads_or_is_refused_by_name(model, tiny, path):
    with zipfile.ZipFile(tiny / "voices" / "en-Ada_woman.pt") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    index, chance, refused = next(n for n in entries if n.endswith(".pkl")), random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(entries[index])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (entries | {index: bytes(damaged)}).items():
                archive.writestr(name, data)
        try:
            model.read_voice(path)
        except VoiceError as error:
            refused += "en-Test.pt" in str(error)
    assert refused > 100
