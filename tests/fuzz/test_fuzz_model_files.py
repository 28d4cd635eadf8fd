"""Voice files, which people get from strangers, and `config.json`."""

import bz2
import json
import os
import pickle
import pickletools
import zipfile

import pytest
import torch
from standin import make_config

from tests.fuzz.caps import capped
from tests.fuzz.inputs import DATA, altered, damaged, odd_json
from wyoming_vibevoice.errors import ModelError, VoiceError
from wyoming_vibevoice.model.loading.config_file import read_config
from wyoming_vibevoice.model.loading.voice import read_prefix
from wyoming_vibevoice.model.network.config import sizes

CONFIG = make_config("tiny")
VOICE = DATA / "voices" / "in-Dev_man.pt"
with zipfile.ZipFile(VOICE) as _archive:
    ENTRIES = {name: _archive.read(name) for name in _archive.namelist()}
INDEX = next(name for name in ENTRIES if name.endswith("/data.pkl"))

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # escapes in pickle strings


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def read_voice(path):
    return read_prefix(path, sizes(CONFIG), torch.from_numpy)


def with_index(path, index):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (ENTRIES | {INDEX: index}).items():
            archive.writestr(name, data)
    return path


def test_a_damaged_voice_is_read_or_refused(path, rounds):
    whole, index = VOICE.read_bytes(), ENTRIES[INDEX]
    starts = [start for _, _, start in pickletools.genops(index)]
    steps = [index[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    for chance in rounds(300):
        if (how := chance.random()) < 0.2:  # a zip file's directory is at its end
            path.write_bytes(whole[:-2000] + damaged(chance, whole[-2000:]))
        elif how < 0.4:
            with_index(path, damaged(chance, index))
        else:
            at = chance.randrange(len(steps))
            new = chance.choice([chance.choice(steps), b"J" + chance.randbytes(4), b"K\0", b""])
            with_index(path, b"".join([*steps[:at], new, *steps[at + chance.randrange(2) :]]))
        try:
            with capped():
                assert read_voice(path).upper.isfinite().all()
        except VoiceError as error:
            assert not isinstance(error.__cause__, MemoryError)
            assert str(path) in str(error)
            assert len(str(error)) < 1000


DOUBLED = b")" + b"q\0h\0\x86" * 99  # a pair of the same pair, 99 times over
MANY = b"}q\0(" + b"".join(b"\x8c\x04%04xN" % n for n in range(15_000)) + b"u"
RECORD = b"ccollections\nOrderedDict\nq\1"
HEAVY_INDEXES = {
    "deep key": (b"})" + b"\x85" * 250_000 + b"Ns.", "it lacks"),
    "doubled key": (b"}" + DOUBLED + b"Ns.", "it lacks"),
    "doubled name": (ENTRIES[INDEX].replace(b"X\x01\0\0\x001", DOUBLED), "index is damaged"),
    "copied state": (MANY + RECORD + b"h\1)Rh\0b" * 20_000 + b".", "index is damaged"),
    "memo": (b"}r\xff\xff\xff\x7f.", "it lacks"),
    "length": (b"\x8e" + (1 << 40).to_bytes(8, "little"), "index is damaged"),
    "no mapping": (pickle.dumps([1]), "not hold a voice"),
    "large": (bytes(300_000), "larger than 256 KiB"),
}


@pytest.mark.parametrize(("index", "cause"), HEAVY_INDEXES.values(), ids=HEAVY_INDEXES)
def test_a_small_index_cannot_take_much(path, index, cause):
    with capped(), pytest.raises(VoiceError, match=cause):
        read_voice(with_index(path, index))


def test_a_packing_that_cannot_be_unpacked_in_parts_is_refused(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(INDEX, bz2.compress(bytes(1 << 20)))
        archive.getinfo(INDEX).compress_type = zipfile.ZIP_BZIP2
    with pytest.raises(VoiceError, match="not written by torch"):
        read_voice(path)


def test_any_config_gives_sizes_that_fit_together_or_is_refused(path, rounds):
    for chance in rounds(300):
        part = chance.choice([name for name in CONFIG if name.endswith("_config")])
        odd = json.dumps(CONFIG | {part: altered(chance, CONFIG[part])}).encode()
        path.write_bytes(chance.choice([odd, odd, odd_json(chance, CONFIG)]))
        try:
            config = read_config(path)
        except ModelError as error:
            assert str(path) in str(error)
        else:
            stack = config.upper
            assert stack.head_width * stack.heads == stack.width
            assert stack.heads % stack.kv_heads == 0
            assert max(config.context, stack.rope_theta, stack.norm_eps) < 2**63


def config_with(part, **values):
    return json.dumps(CONFIG | {part: CONFIG[part] | values})


BAD_CONFIGS = {
    "deep": ("[" * 60_000, "nested too deeply"),
    "large": (" " * 70_000, "larger than 64 KiB"),
    "infinite": (config_with("diffusion_head_config", head_ffn_ratio=1e999), "head_ffn_ratio"),
    "huge": (config_with("decoder_config", rope_theta=10**400), "rope_theta"),
    "context": (config_with("decoder_config", max_position_embeddings=2**40), "max_position"),
    "heads": (config_with("decoder_config", num_attention_heads=100), "num_attention_heads"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_CONFIGS.values(), ids=BAD_CONFIGS)
def test_what_is_wrong_with_a_config_is_said(path, content, cause):
    path.write_text(content)
    with capped(), pytest.raises(ModelError, match=cause):
        read_config(path)


def test_a_pipe_is_not_waited_for(path):
    os.mkfifo(path)
    with pytest.raises(ModelError, match="not a file"):
        read_config(path)
