"""Pronunciations as spreadsheets save them, read and edited."""

import base64
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.conftest import light_api, start_api
from wyoming_vibevoice.text.pronunciation_edits import make_entry, with_entries
from wyoming_vibevoice.text.pronunciations import Entry, parse

__all__ = ["light_api", "start_api"]

ENTRIES = [
    Entry("", "Zigbee", "zig bee"),
    Entry("", "E=mc2", "e equals m c squared"),
    Entry("", "Küche", "Kü che, bitte; danke"),
    Entry("de", "Straße", 'die "Schtrasse" dort'),
]
NOTES = ["", "Einstein, 1905", "two\nlines", "a = b"]


def entries_in(data):
    return [line.entry for line in parse(data) if line.entry and not line.mistake]


def mistakes_in(data):
    return [(line.number, line.mistake) for line in parse(data) if line.mistake]


def sheet(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **options).writerows(rows)
    return out.getvalue()


ROWS = [[e.written, e.spoken, e.language, note] for e, note in zip(ENTRIES, NOTES, strict=True)]
HEADER = ["Word", "Pronunciation", "Language", "Notes"]
SHEETS = {
    "no header": ROWS,
    "header": [HEADER, *ROWS],
    "German header": [["Wort", "Aussprache", "Sprache", "Bemerkung"], *ROWS],
    "columns reversed": [row[::-1] for row in (HEADER, *ROWS)],
    "title and empty rows": [["Our words", "", "", ""], [""] * 4, HEADER, [], *ROWS, [""] * 4],
    "first column empty": [["", *row] for row in ROWS],
    "language by name": [HEADER, *ROWS[:3], [*ROWS[3][:2], "German", ""]],
    "heading": [*(row[:2] for row in ROWS[:3]), ["[de]", ""], ROWS[3][:2]],
    "header twice": [HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
}


@pytest.mark.parametrize("rows", SHEETS.values(), ids=SHEETS)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_sheet_reads_the_same_however_it_was_saved(rows, delimiter):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
            data = sheet(rows, delimiter, quoting=quoting).encode(encoding)
            assert (entries_in(data), mistakes_in(data)) == (ENTRIES, []), data
            assert with_entries(data, ENTRIES) == data


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Zigbee = zig bee # a comment", ["Zigbee|zig bee"]),
        ("Zigbee = zig bee #comment", ["Zigbee|zig bee"]),
        ("Zigbee=zig bee # not zig = bee", ["Zigbee|zig bee"]),
        ("Zigbee=zig bee\t# a comment", ["Zigbee|zig bee"]),
        ("Zigbee\tzig bee # a comment", ["Zigbee|zig bee"]),
        ("C# = C sharp\ntop = the #1\na # b = c", ["C#|C sharp", "top|the #1", "a # b|c"]),
        ("E=mc2\te equals", ["E=mc2|e equals"]),
        ("Word\tPronunciation\nE = mc2\te equals", ["E = mc2|e equals"]),
        ("HA\t\t\tthe house\nZigbee\tzig bee\ta note", ["HA|the house", "Zigbee|zig bee"]),
        ("HA=Home, sweet home\nHi = oh; hello", ["HA|Home, sweet home", "Hi|oh; hello"]),
        ("Hi = oh, hello\nWord,Say\na,b", ["Hi|oh, hello", "a|b"]),
        ("a, b\nc, d", ["a|b", "c|d"]),
        ("sep=;\na,b;c,d", ["a,b|c,d"]),
        ("de,Hue,Hju\nfr,Hue,u", ["de|Hue|Hju", "fr|Hue|u"]),
        ("HA,the house,new\nIT,eye tee,old", ["HA|the house", "IT|eye tee"]),
        ("word\twerd\ntext\ttekst", ["word|werd", "text|tekst"]),
        ("TL;DR = in short", ["TL;DR|in short"]),
        ("1,000 = one thousand\n2,5=two and a half", ["1,000|one thousand", "2,5|two and a half"]),
        ("a,b\nc,d\n1,000 = many\n2,5\tfew", ["a|b", "c|d", "1,000|many", "2,5|few"]),
        ("1,000 = many\nWord,Say\na,b", ["1,000|many", "a|b"]),
        ("a\tb\nc\td\nHA = Home\tAssistant", ["a|b", "c|d", "HA|Home Assistant"]),
        ('"Big" Al\tbig al', ['"Big" Al|big al']),
        ("a\tb\nText-to-speech\tto speech", ["a|b", "Text-to-speech|to speech"]),
        ("Text-to-speech\tto speech", ["Text-to-speech|to speech"]),
        ("a = b\nName\tsay name\nfrom\tto", ["a|b", "Name|say name", "from|to"]),
        ("a,b\nInput,Output", ["a|b", "Input|Output"]),
        ('"\tinch\n5"\tfive inch', ['"|inch', '5"|five inch']),
        ("de\tday\t# why", ["de|day"]),
        ("pron.\tpronunciation", ["pron.|pronunciation"]),
        ("a\tb\nWord\tPronunciation\nc\td", ["a|b", "c|d"]),
        ("Word,How often,Pronunciation\na,daily,b", ["a|b"]),
        ("Word,Sound file,Pronunciation\na,a.wav,b", ["a|b"]),
        ("Name,Word,Pronunciation\nLee,a,b", ["a|b"]),
        ("No,Entity,Pronunciation\n1,a,b\n2,c,d", ["a|b", "c|d"]),
        ("#,Word,Pronunciation\n1,a,b", ["a|b"]),
        ("#\tWord\tPronunciation\n1\ta\tb", ["a|b"]),
        ("#\tWord\tPronunciation\na\tb", ["a|b"]),
        ("Device,Sounds like\na,b", ["a|b"]),
        ("Source\tTarget\na\tb", ["a|b"]),
        ("Thing;Pronunciation (rough)\na;b", ["a|b"]),
        ("Word or phrase,Pronunciation notes,Say it as\na,hard,b", ["a|b"]),
        ("Word,Robot says,Notes\na,b,c", ["a|b"]),
        ("Zigbee\tzig bee\t# why\nHue\t\thyoo\n#a\tb", ["Zigbee|zig bee", "Hue|hyoo"]),
        ('Word,Spoken\n"#tag",hash tag\n# a,b', ["#tag|hash tag"]),
        ("US = United States\nus = uss", ["US|United States", "us|uss"]),
    ],
)
def test_a_line_is_divided_where_its_writer_meant(text, expected):
    assert mistakes_in(text.encode()) == []
    assert ["|".join(filter(None, entry)) for entry in entries_in(text.encode())] == expected


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a,b\nc,d\nHi,oh, hello", 3, "put one that has a comma in quotes"),
        ("a;b;often\nHue;Hju;de", 2, "'de' may be a language or a note"),
        ("Word,Spoken,Language\nHue,Hju,Klingish\na,b,", 2, "'Klingish' is no language"),
        ('c,"d\na,b\n"e",f', 1, "quote is not closed"),
        ("Saved,today\nWord,Spoken\na,b", 1, "above the header, which is line 2"),
        ("a\tb\t\nc\t\ta note", 2, "the spoken form is missing"),
        ("a\tb\nc\td\ta note\nHue\t\tto do later", 3, "may be the spoken form or a note"),
        ("Word\tSpoken\na\tb\nc\td\tnote\nHue\t\tlater", 4, "may be the spoken form or a note"),
        ("MQTT,M, Q, T, T\na,b,,,", 1, "what follows 'M' may be spoken or a note"),
        ("MQTT;M;Q;T;T\na;b", 1, "what follows 'M' may be spoken or a note"),
        ("Word,Spoken,Notes\nHi,oh, hello\na,b,", 2, "what follows 'oh' may be spoken"),
        ("Word,Spoken\n#tag,hash tag\na,b", 2, "may be an entry or a comment"),
        ("a = b\nName,Device,Pronunciation\nc,d,e", 3, "may be 'Name' or 'Device'"),
        ("a = b\nhello, world", 2, "expected: written = spoken"),
    ],
)
def test_what_is_ambiguous_is_named_and_the_rest_counts(text, line, cause):
    [(number, mistake)] = mistakes_in(text.encode())
    assert (number, cause in mistake) == (line, True), mistake
    assert Entry("", "a", "b") in entries_in(text.encode())


@pytest.mark.parametrize(
    ("encoding", "written", "spoken"),
    [
        ("cp1252", "Noël", "no elle"),
        ("cp1252", "McDonald’s", "mac donalds"),
        ("cp1250", "Łódź", "łudź"),
        ("cp1251", "Zigbee", "зигби"),
        ("cp932", "東京", "とうきょう"),
        ("cp949", "Zigbee", "지그비"),
    ],
)
def test_the_code_page_is_recognised(encoding, written, spoken):
    data = f"{written};{spoken}\r\n".encode(encoding)
    assert entries_in(data) == [make_entry("", written, spoken)]


def test_a_letter_that_two_code_pages_read_differently_is_not_guessed():
    data = "Word,Pronunciation\r\nZigbee,zig bee\r\nEspaña,say it\r\n".encode("cp1252")
    [(number, mistake)] = mistakes_in(data)
    assert (number, "its code page is unclear" in mistake) == (3, True)
    assert with_entries(data, []) == data.replace(b"Zigbee,zig bee\r\n", b"")


def test_a_stray_byte_does_not_change_the_lines_that_are_utf8():
    data = "Küche = kitchen\n".encode() + b"T\xfcr = door\n"
    assert entries_in(data) == [Entry("", "Küche", "kitchen")]
    assert [number for number, _ in mistakes_in(data)] == [2]
    assert with_entries(data, []).endswith(b"T\xfcr = door\n")


SHEET = (
    "Notiz;Wort;Aussprache;Sprache\r\n"
    '"oft;\nwichtig";Küche;Kü che;Deutsch\r\n;;;\r\nalt;Tür;Tühr;\r\n'
)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
def test_an_edit_keeps_the_header_the_notes_and_the_encoding(encoding):
    kitchen, door = entries_in(data := SHEET.encode(encoding))
    data = with_entries(data, [kitchen._replace(spoken="Küsche"), door, Entry("fr", "a;b", "c")])
    data = with_entries(
        data, [e._replace(written="Tor") if e == door else e for e in entries_in(data)]
    )
    expected = SHEET.replace("Kü che", "Küsche").replace("Tür", "Tor") + ';"a;b";c;fr\r\n'
    assert data == expected.encode(encoding)


def test_a_letter_that_the_code_page_lacks_makes_the_file_utf8():
    data = SHEET.encode("cp1252")
    edited = with_entries(data, [*entries_in(data), Entry("", "東京", "Tokio")])
    assert edited == f"{SHEET};東京;Tokio;\r\n".encode("utf-8-sig")


@pytest.mark.parametrize("data", [b"x\ty\nWord,Spoken,Lang", b"title\n[de]\nWord,Spoken,Lang"])
def test_a_new_row_goes_below_the_header(data):
    entries = [Entry("de", "a, b", "c")]
    assert entries_in(with_entries(data, entries)) == entries


def test_a_renamed_entry_keeps_its_comment():
    assert with_entries(b"a = b  # why\n", [Entry("", "c", "b")]) == b"c = b  # why\n"


@pytest.mark.parametrize("data", [b"Room,Thing,Pronunciation\na,b,c\n", b"1,a,b\n2,c,d\n"])
def test_a_sheet_whose_columns_are_in_doubt_is_not_spoken_or_changed(data):
    assert (entries_in(data), bool(mistakes_in(data))) == ([], True)
    edited = with_entries(data, [entry := Entry("", "1,000", "many")])
    assert (entries_in(edited), data in edited) == ([entry], True)


_PIECES = st.sampled_from([*"aB1é,,;;'.[*", ", ", " ", '"', "word", "say", "Pronunciation", "de"])
_AWKWARD = st.lists(_PIECES, max_size=5).map("".join)


@settings(max_examples=400, derandomize=True)
@given(
    st.lists(st.tuples(_AWKWARD, _AWKWARD), min_size=1, max_size=4),
    st.lists(st.sampled_from([" = ", "=", " → ", " => ", "\t=\t"]), min_size=4, max_size=4),
)
def test_a_file_of_pairs_reads_as_pairs(halves, dividers):
    # The digits keep the entries apart, and a quoted cell from spanning the divider.
    pairs = [(f"{written}{n}", f"{spoken}x") for n, (written, spoken) in enumerate(halves)]
    pairs = [(written, f"x{spoken}".replace('"', '"x')) for written, spoken in pairs]
    data = "\n".join(map(str.join, dividers, pairs)).encode()
    expected = [Entry("", *(" ".join(half.split()) for half in pair)) for pair in pairs]
    assert (entries_in(data), mistakes_in(data)) == (expected, [])


async def test_what_the_api_saves_reads_back_the_same(light_api, tmp_path):
    for written in ("Living room, left", "1,000", "TL;DR"):
        (tmp_path / "pronunciations.txt").write_bytes(b"")
        entries = [{"lang": "", "written": written, "spoken": "this one"}]
        revision = (await light_api.json("GET", "/api/pronunciations"))["revision"]
        body = {"revision": revision, "entries": entries}
        await light_api.json("PUT", "/api/pronunciations", body)
        assert (await light_api.json("GET", "/api/pronunciations"))["entries"] == entries


_WORDS = st.text('aA ,;"#=[]é', min_size=1, max_size=4) | st.sampled_from(["word", "say", "de"])
_WORDS |= _AWKWARD
_LINES = st.sampled_from(
    [
        *("Word,Spoken,Lang", "a,b", "c,d,de", "e,f,note", "E=mc2,g", "de,h,i", ",,", "[de]"),
        *("a = b", "j\tk", "l\t\tm\tn", "o;p", '"q', '"r","s\nt"', "# u,v", "title", "[bad one]"),
        *("1,000 = x  # y", "TL;DR=z", "Word\tSpoken", "v\tw\tnote", "#w,x", "sep=;", "M,N, O"),
    ]
)


@settings(max_examples=400, derandomize=True)
@given(
    st.lists(_LINES, max_size=6),
    st.lists(st.tuples(st.sampled_from(["", "de", "sv", "xx"]), _WORDS, _WORDS), max_size=3),
    st.integers(0, 3),
)
def test_any_file_can_be_given_any_entries(lines, triples, dropped):
    data = "\n".join(lines).encode()
    wanted = {entry.key: entry for entry in entries_in(data)[dropped:]}
    for triple in triples:
        try:
            entry = make_entry(*triple)
        except ValueError:
            continue
        wanted[entry.key] = entry
    read = entries_in(with_entries(data, wanted.values()))
    assert {e.key: e.spoken for e in read} == {key: e.spoken for key, e in wanted.items()}


async def test_an_import_is_read_as_the_file_is(light_api, tmp_path):
    async def imported(data, status=200):
        body = {"file": base64.b64encode(data).decode()}
        return await light_api.json("POST", "/api/pronunciations/parse", body, status=status)

    (tmp_path / "pronunciations.txt").write_bytes(data := SHEET.encode("cp1252"))
    stored = await light_api.json("GET", "/api/pronunciations")
    assert stored["entries"][0] == {"lang": "de", "written": "Küche", "spoken": "Kü che"}
    assert await imported(data) == stored
    [mistake] = (await imported(b"PK\3\4\24\0\6\0\x08\0\0\0!\0\xa4"))["mistakes"]
    assert "save it as CSV" in mistake["error"]
    assert "larger than 256 KiB" in (await imported(b"a" * 262_145, 413))["error"]
