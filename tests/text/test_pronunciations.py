import pytest

from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import sentences
from wyoming_vibevoice.text.pronunciations import FILE_NAME, read_pronunciations

FILE = """\
# Our own words
Zigbee = zig bee
Dr. Who = the Doctor
Tür 2 = back door
R2 = room 2

[de]
Zigbee = Sigbie
"""
TEXT = "ZIGBEE's hub, zigbees, dr. who, TÜR 2, Tür 2.5, R2"
SPOKEN = "zig bee's hub, zigbees, the Doctor, back door, Tür two point five, room two."


def say(library, text, tag="en"):
    return " ".join(spoken for _, spoken in sentences(text, library.preparer(tag)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / FILE_NAME


@pytest.mark.parametrize(
    "saved",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r").rstrip(),
        FILE.replace(" = ", "\t"),
        FILE.replace(" = ", "\t=\t").replace("\n", " \n  "),
        FILE.replace(" = ", " → "),
        FILE.replace("[de]", "[ DE ]").replace("Zigbee", "zigBEE"),
        FILE.replace("[de]", "[de]  # German = Deutsch"),
        FILE.replace("ü", "u\u0308"),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(path, saved):
    path.write_bytes(saved.encode())
    library = Library(path.parent)
    assert not read_pronunciations(path).mistakes
    assert say(library, TEXT) == SPOKEN
    assert say(library, "Zigbee", "de-AT") == "Sigbie."
    assert say(library, "Zigbee", "sv") == "zig bee."


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"Zigbee zig bee", "expected: written = spoken"),
        (b"Matter =", "the spoken form is missing"),
        (b"= matter", "the written form is missing"),
        (b"[German]", "a heading is a language code"),
        (b"hue = hew", "'hue' already has the pronunciation 'hyoo'"),
        (b"T\xfcr = door", "not UTF-8"),
        (b"x = " + b"y" * 301, "the limits are 100 and 300"),
    ],
)
def test_a_mistake_is_reported_once_with_its_line_and_the_rest_counts(path, caplog, line, cause):
    path.write_bytes(b"Hue = hyoo\n\n" + line + b"\n[all]\nNest = nested\n")
    library = Library(path.parent)
    assert say(library, "Hue Nest") == say(library, "hue nest") == "hyoo nested."
    [message] = caplog.messages
    assert message.startswith(f"{path}, line 3: {cause}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(FILE.encode("utf-16")[:-1], "is not UTF-8"), (b"a = b\n" * 50_000, "larger than 256 KiB")],
    ids=["cut utf-16", "large"],
)
def test_a_file_that_cannot_be_used_is_reported(path, content, cause):
    path.write_bytes(content)
    [mistake] = read_pronunciations(path).mistakes
    assert cause in mistake


def test_an_edit_counts_from_the_next_reply(path):
    library = Library(path.parent)
    assert say(library, "Hue") == "Hue."
    path.write_text("Hue = hyoo")
    assert say(library, "Hue") == "hyoo."
    path.unlink()
    assert say(library, "Hue") == "Hue."
