import html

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
    [(FILE.encode("utf-16")[:-1], "is cut short"), (b"a = b\n" * 50_000, "larger than 256 KiB")],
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


@pytest.mark.parametrize(
    ("entry", "text", "spoken"),
    [
        ("Don = Donn", "Don't call Don, or Don’s dog", "Don't call Donn, or Donn's dog."),
        ("Siobhan = shiv awn", "Siobhan'll, Siobhan’d", "shiv awn'll, shiv awn'd."),
        ("Lee = lea", "Lee're, Lee've, Lee'd've", "lea're, lea've, lea'd've."),
        ("Q = cue\nO = oh", "Q'll ask O'Reilly", "cue'll ask O'Reilly."),
        ("bath = bathroom", "In the bath. Motion was seen.", "In the bathroom.|Motion was seen."),
        ("app = application", "Open the app. Lee is out.", "Open the application.|Lee is out."),
        ("Tür = Türschloss", "Die Tür. Lee is out.", "Die Türschloss.|Lee is out."),
        ("tv = television", "The tv. Lee is out.", "The television.|Lee is out."),
        ("Capt. = captain", "Ask Capt. Lee.", "Ask captain Lee."),
        ("t = tee", "Don't say t", "Don't say tee."),
        ("L = litre", "L'eau", "L'eau."),
        ("Don = Donn", "Ask Don. Lee is out.", "Ask Donn.|Lee is out."),
        ("Rob = Robert", "Ask Rob. Lee is out.", "Ask Robert.|Lee is out."),
        ("Dr = doctor", "Ask Dr. Lee. Now.", "Ask doctor Lee.|Now."),
        ("Dr = doctor", "Ask the Dr.", "Ask the doctor."),
        ("Sgt = Sergeant", "Sgt. Lee, Sgt. He is out.", "Sergeant Lee, Sergeant.|He is out."),
        ("°C = degrees", "-1.5 °C, 2°C", "minus one point five degrees, two degrees."),
        ("°C = degrees", "3-4 ℃", "three to four degrees."),
        ("kWh = units", "5kWh at 2 €/kWh", "five units at two euros per units."),
        ("km/h = clicks", "5 km/h, 5 km", "five clicks, five kilometers."),
        ("$ = bucks", "$5 in $", "five bucks in bucks."),
        ("M*A*S*H = mash", r"M*A*S*H, **M*A*S*H**, M\*A\*S\*H, MASH", "mash, mash, mash, MASH."),
        ("A* = A star", "A* is not **A**", "A star is not A."),
        ("__init__ = dunder init", "Call __init__", "Call dunder init."),
        ("US = United States", "Tell us of the US. Us?", "Tell us of the United States.|Us?"),
        ("IT = eye tee\nit = itt", "It is IT", "itt is eye tee."),
        ("Tür = door", "Tu\u0308r", "door."),
    ],
)
def test_an_entry_changes_its_word_and_nothing_else(path, entry, text, spoken):
    path.write_text(entry)
    library = Library(path.parent)
    assert "|".join(said for _, said in sentences(text, library.preparer("en"))) == spoken
    preparer = library.preparer("en")
    pieces = [piece for character in text for piece in preparer.push(character)] + preparer.flush()
    assert "".join(piece.text for piece in pieces) == spoken.replace("|", " ")


def test_a_polish_ending_follows_an_entry(path):
    path.write_text("iPhone = ajfon")
    assert say(Library(path.parent), "iPhone'a", "pl") == "ajfon'a."


@pytest.mark.parametrize("spoken", ["USB Dr. Hue", "Hue 2 & <b>3</b>", '"the Hue"'])
def test_a_spoken_form_is_heard_as_it_will_be_once_saved(path, spoken):
    path.write_text(f"Hue = hyoo\nword = {spoken}")
    library = Library(path.parent)
    draft = f'<say-as interpret-as="pronunciation">{html.escape(spoken)}</say-as>'
    assert say(library, draft) == say(library, "word") != say(library, spoken)


def test_a_language_tag_costs_nothing_for_each_entry(path):
    path.write_text("".join(f"w{n} = room {n}\n" for n in range(8500)))
    library = Library(path.parent)
    [section] = library.rules("en")[1]
    for tag in ("en-GB", "de", "fr", "es", "it", "en"):
        assert library.rules(tag)[1][0] is section
    assert say(library, "w8499", "de") == "room achttausendvierhundertneunundneunzig."
