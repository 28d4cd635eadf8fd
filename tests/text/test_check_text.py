"""script/check-text, on cases of our own in NeMo's layout."""

import json

import check_text
import pytest


def write_cases(folder, language, kind, lines):
    path = folder / "tests" / language / "data_text_normalization" / f"test_cases_{kind}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")


def scores(capsys, *arguments):
    """Of both sides together: cases, same words, same meaning, wrong and not judged."""
    for side in ([], ["--held-out"]):
        check_text.main([*map(str, arguments), *side])
    found = {}
    for language, kind, *counts, _ in map(str.split, capsys.readouterr().out.splitlines()):
        if language != "language":
            earlier = found.get((language, kind), [0] * 5)
            found[language, kind] = [a + int(b) for a, b in zip(earlier, counts, strict=True)]
    return found


@pytest.fixture
def folder(tmp_path):
    lamps = [f"lamp {'x' * n} 4~lamp {'x' * n} four" for n in range(20)]
    write_cases(tmp_path, "en", "cardinal", [*lamps, "106 lamps~a hundred and six lamps"])
    write_cases(tmp_path, "en", "measure", ["9 kWh~nine kilowatt hours", "8 kWh~eight watts"])
    write_cases(tmp_path, "de", "measure", ["sieben kilowatt stunden~7 kWh"])
    write_cases(tmp_path, "sv", "cardinal", ["7 lampor~sju lampor"])  # a language without rules
    return tmp_path


def test_a_reading_that_differs_waits_for_a_verdict_and_keeps_it(folder, capsys):
    review = folder / "review.jsonl"
    assert scores(capsys, folder, "--review", review)["all", "all"] == [24, 22, 0, 0, 2]

    entries = [json.loads(line) for line in review.read_text(encoding="utf-8").splitlines()]
    verdicts = {"106 lamps": "same", "8 kWh": "wrong"}
    lines = [json.dumps(entry | {"meaning": verdicts[entry["text"]]}) for entry in entries]
    review.write_text("\r\n".join(lines), encoding="utf-8-sig")
    write_cases(folder, "en", "time", ["at 6:10~at ten past six"])
    for _ in range(2):
        found = scores(capsys, folder, "--review", review)
        assert found["all", "all"] == [25, 22, 1, 1, 1]
        assert found["en", "measure"] == [2, 1, 0, 1, 0]
        assert found["de", "all"] == [1, 1, 0, 0, 0]


def test_the_seed_decides_what_is_held_out(folder):
    def held_out(seed):
        return {case.text for case in check_text.read_cases(folder, seed) if case.held_out}

    first = held_out(1)
    assert first and first != held_out(2)
    write_cases(folder, "en", "address", ["12 Oak Rd~twelve Oak Road"])
    assert held_out(1) - {"12 Oak Rd"} == first


def test_a_folder_without_cases_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        check_text.main([str(tmp_path)])
    assert f"{tmp_path} has no LANGUAGE/data_text_normalization" in capsys.readouterr().err


def test_a_mistyped_verdict_is_named_and_the_file_is_kept(folder):
    review = folder / "review.jsonl"
    text = '{"meaning": "fine", "lang": "en", "text": "8 kWh", "said": "eight"}\n'
    review.write_text(text)
    with pytest.raises(SystemExit, match=r'line 1: .*"same", "wrong" or null'):
        check_text.main([str(folder), "--review", str(review)])
    assert review.read_text() == text
