"""Voices, the preview, pronunciations and phrases."""

import io
import wave

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wyoming_vibevoice.text.pronunciation_edits import make_entry, with_entries
from wyoming_vibevoice.text.pronunciations import parse

FILE = "# mine\nHA = Home Assistant  # often\nbroken line\nHA = ha\n\n# German\n[de]\nHue → Hju\n"


async def put(api, status=200, **body):
    revision = (await api.json("GET", "/api/pronunciations"))["revision"]
    return await api.json(
        "PUT", "/api/pronunciations", {"revision": revision} | body, status=status
    )


async def test_voices_are_listed_for_the_demo_and_for_the_page(api):
    config = await api.json("GET", "/config")
    voices = {v["name"]: v for v in (await api.json("GET", "/api/voices"))["voices"]}
    assert config["voices"] == sorted(voices)
    assert [name for name, v in voices.items() if v["default"]] == [config["default_voice"]]
    german = voices["de-Spk0_man"]
    assert (german["engine"], german["experimental"], german["downloaded"]) == ("vibevoice", 1, 1)
    preview = await api.json("POST", "/api/text", {"text": "3 km.", "voice": "de-Spk0_man"})
    assert preview["sentences"][0]["spoken"].lower() == "drei kilometer."


async def test_a_file_is_parsed_without_being_saved(light_api):
    parsed = await light_api.json("POST", "/api/pronunciations/parse", {"text": FILE})
    assert [entry["written"] for entry in parsed["entries"]] == ["HA", "Hue"]
    assert [mistake["line"] for mistake in parsed["mistakes"]] == [3, 4]
    assert (await light_api.json("GET", "/api/pronunciations"))["entries"] == []


async def test_a_preview_has_each_sentence_and_follows_a_new_pronunciation(light_api):
    await put(light_api, entries=[{"written": "Zigbee", "spoken": "zig bee"}])
    preview = await light_api.json("POST", "/api/text", {"text": "It is 3. Use **Zigbee** now."})
    assert preview["sentences"] == [
        {"written": "It is 3.", "spoken": "It is three."},
        {"written": "Use **Zigbee** now.", "spoken": "Use zig bee now."},
    ]
    assert not (await light_api.json("POST", "/api/text", {"text": "", "lang": "xx"}))["has_rules"]
    failure = await light_api.json("POST", "/api/text", {"text": "Hi", "voice": "no"}, status=400)
    assert failure["code"] == "bad-voice"


async def test_editing_entries_keeps_comments_and_mistakes(light_api, tmp_path):
    imported = await put(light_api, text=FILE)
    assert [mistake["line"] for mistake in imported["mistakes"]] == [3, 4]
    ha, hue = imported["entries"]
    assert hue == {"lang": "de", "written": "Hue", "spoken": "Hju"}
    assert (await put(light_api, entries=[ha, hue]))["text"] == FILE
    new = [{"lang": lang, "written": "#a", "spoken": "b"} for lang in ("de", "en_GB")]
    await put(light_api, entries=[ha | {"spoken": "the house"}, *new])
    assert (tmp_path / "pronunciations.txt").read_text() == (
        "# mine\nHA = the house  # often\nbroken line\nHA = ha\n\n# German\n"
        '[de]\n"#a" = "b"\n\n[en-gb]\n"#a" = "b"\n'
    )
    assert (await put(light_api, entries=[]))["entries"] == []
    stale = {"revision": imported["revision"], "text": ""}
    await light_api.json("PUT", "/api/pronunciations", stale, status=409)


@pytest.mark.parametrize(
    "change", [{"written": "a"}, {"written": ""}, {"spoken": "!"}, {"lang": "German"}, {"x": 1}]
)
async def test_a_bad_entry_is_named_by_its_place(light_api, change):
    entries = [{"written": "a", "spoken": "b"}, {"written": "c", "spoken": "d"} | change]
    assert (await put(light_api, 400, entries=entries))["error"].startswith("entries.1")


_WORDS = st.text('aAb #="[]→\n', min_size=1, max_size=5)
_LINES = st.sampled_from([*FILE.splitlines(), "[all]", "[bad one]", "a = b", "A = b", "a = c # x"])


@given(st.lists(_LINES), st.lists(st.tuples(st.sampled_from(["", "de", "fr"]), _WORDS, _WORDS)))
def test_the_entries_that_are_written_are_those_that_are_read(lines, triples):
    wanted = {}
    for triple in [*triples, ("", "a", "b")]:
        try:
            entry = make_entry(*triple)
        except ValueError:
            continue
        wanted[entry.key] = entry
    read = parse(with_entries("\n".join(lines).encode(), wanted.values()))
    assert {line.entry for line in read if line.entry and not line.mistake} == set(wanted.values())


async def test_a_take_is_made_heard_and_pinned_and_outlasts_the_cache(light_api):
    api, phrase = light_api, {"text": "Good night."}
    [added] = (await api.json("POST", "/api/phrases", phrase))["phrases"]
    assert (added["text"], added["voice"], added["pinned"]) == ("Good night.", "fake", False)
    made = await api.json("POST", "/api/phrases/takes", phrase)
    [take] = (await api.json("GET", "/api/phrases/takes", **phrase))["takes"]
    assert take["id"] == made["made"] < 2**53
    heard = await api.http.get("/api/phrases/audio", params=phrase | {"take": take["id"]})
    with wave.open(io.BytesIO(await heard.read())) as file:
        assert file.getnframes() / file.getframerate() == pytest.approx(take["seconds"])

    await api.json("GET", "/api/phrases/audio", status=404, **phrase)
    await api.json("PUT", "/api/phrases/pin", phrase | {"take": 1}, status=404)
    book = await api.json("PUT", "/api/phrases/pin", phrase | {"take": take["id"]})
    assert (book["phrases"][0]["pinned"], book["cache"]["takes"]) == (True, 1)
    assert (await api.json("DELETE", "/api/cache"))["cache"]["takes"] == 0
    pinned = await api.http.get("/api/phrases/audio", params=phrase)
    assert await pinned.read() == await heard.read()

    assert not (await api.json("DELETE", "/api/phrases/pin", **phrase))["phrases"][0]["pinned"]
    assert (await api.json("DELETE", "/api/phrases", **phrase))["phrases"] == []
    await api.json("DELETE", "/api/phrases", status=404, **phrase)
