"""Two cheap proofs that the code will meet the published files as they are."""

import gzip
import json
import math
from pathlib import Path

import pytest
import standin

from wyoming_vibevoice.engines.vibevoice_files import VibeVoiceFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.model.loading.tokenizer import Tokenizer
from wyoming_vibevoice.model.runtime.passages import Passages
from wyoming_vibevoice.text import Piece

QWEN_VOCABULARY = Path(__file__).parents[3] / "shared/model/qwen-tokenizer.json.gz"
STOP_AND_NEWLINE, EXCLAMATION_AND_NEWLINE = 624, 4894
# As other ports report them from Qwen's own tokenizer.
IDS = {
    "Hello, world!": [9707, 11, 1879, 0],
    "The quick brown fox jumps over the lazy dog.": [
        *(785, 3974, 13876, 38835, 34208, 916, 279, 15678, 5562, 13)
    ],
    "We've been waiting since 1999.": [1654, 3003, 1012, 8580, 2474, 220, 16, 24, 24, 24, 13],
}


def header_of(size):
    """As safetensors writes it: compact, in the order of the names, and padded to eight bytes."""
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape, *_ in sorted(standin.tensor_specs(standin.make_config(size))):
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    return text + b" " * (-len(text) % 8), end


def test_the_full_stand_in_has_the_size_and_the_header_size_of_the_published_file(tiny, tmp_path):
    header, data_bytes = header_of("tiny")  # which shows that this is how the files are written
    with (tiny / "model.safetensors").open("rb") as written:
        assert written.read(int.from_bytes(written.read(8), "little")) == header
        assert len(written.read()) == data_bytes

    header, data_bytes = header_of("full")
    [published] = [
        f for f in VibeVoiceFiles(Catalogue(tmp_path, None)).shared() if "safe" in f.path.name
    ]
    assert len(header) == 79_432
    assert 8 + len(header) + data_bytes == published.size == 2_035_332_888


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    if not QWEN_VOCABULARY.exists():
        pytest.skip("needs Qwen's vocabulary")
    path = tmp_path_factory.mktemp("qwen") / "tokenizer.json"
    path.write_bytes(gzip.decompress(QWEN_VOCABULARY.read_bytes()))
    return Tokenizer(path, standin.make_config("full")["decoder_config"]["vocab_size"])


@pytest.mark.parametrize(("text", "ids"), IDS.items())
def test_qwens_vocabulary_gives_the_reported_ids_whole_and_streamed(qwen, text, ids):
    assert qwen(text) == ids
    closed = [*ids[:-1], STOP_AND_NEWLINE if text.endswith(".") else EXCLAMATION_AND_NEWLINE]
    assert qwen(text + "\n") == closed

    passages, read = Passages(qwen, max_tokens=100), []
    first, *rest = text.split()
    for word in (first, *(f" {word}" for word in rest)):
        passages.push(Piece(word, ends_sentence=word[-1] in ".!"))
        while passages.prepare_window():
            read += passages.take_window()
    passages.end_text()
    while not passages.all_read and passages.prepare_window():
        read += passages.take_window()
    assert read == closed
