import asyncio
import shlex
import subprocess

import numpy as np
import pytest
from check_goldens import check
from goldens import goldens

from tests.manual import recipe
from tests.support import COMMAND, FRAME, read_wav, run_command, until


@pytest.fixture
def flags(tiny, tmp_path):
    return [f"--model={tiny}", f"--data-dir={tmp_path}", "--device=cpu", "--seed=1"]


@pytest.mark.parametrize("golden", goldens("tiny"), ids=lambda golden: golden.file)
def test_raw_float32_matches_the_reference(golden, flags):
    assert check(golden, "float32", flags[:3])


def test_standard_input_is_spoken_to_standard_output_as_it_comes(flags):
    command = [*COMMAND, "say", "-", "-o", "-", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"The front door is locked and the lights ")
        process.stdin.flush()
        assert process.stdout.read(44 + 2 * FRAME).startswith(b"RIFF")
        process.stdin.write(b"are off.")
        process.stdin.close()
        assert len(process.stdout.read()) > 15 * 2 * FRAME
    assert process.returncode == 0


def test_being_terminated_leaves_no_file(flags, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    command = [*COMMAND, "say", "-", "-o", folder / "a.wav", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        asyncio.run(until(lambda: any(folder.iterdir())))
        process.terminate()
        assert process.wait() == 143
    assert not any(folder.iterdir())


def test_a_seed_gives_the_same_take_from_an_argument_and_from_a_file(flags, tmp_path):
    text = tmp_path / "text"
    text.write_bytes("\ufeffDie Tür ist zu.\r\n".encode())
    run_command("say", "Die Tür ist zu.", "-o", tmp_path / "a.wav", *flags, check=True)
    with text.open() as stdin:
        run_command("say", "-", "-o", tmp_path / "b.wav", *flags, stdin=stdin, check=True)
    first, second = read_wav(tmp_path / "a.wav"), read_wav(tmp_path / "b.wav")
    assert len(first) > 10 * FRAME
    np.testing.assert_allclose(first, second, atol=2 / 32768)


def test_piper_stands_in_and_the_log_keeps_the_text_private(piper_data, tmp_path):
    said = run_command("say", "A secret.", "-o", tmp_path / "a.wav", "--data-dir", piper_data)
    assert said.stderr.count(b"Piper speaks for now") == 1
    assert b"secret" not in said.stderr
    assert read_wav(tmp_path / "a.wav").std() > 0.01


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["Hi", "--voice=nobody"], 2, "no voice 'nobody'; there are de-Spk0_man"),
        (["Hi", "--raw", "--engine=piper"], 2, "does not go with --engine piper"),
        (["Hi", "--seed=-1"], 2, "--seed must not be negative"),
        (["Hi", "--engine=vibevoice", "--device=cuda:99"], 1, "no device cuda:99"),
        (["Hi", "--engine=vibevoice", "--model=absent"], 1, "absent does not exist"),
        (["Hi", "-o", "absent/out.wav"], 1, "cannot write absent/out.wav"),
        (["-"], 1, "standard input is not UTF-8"),
    ],
)
def test_a_failure_is_named_and_keeps_the_old_file(flags, tmp_path, arguments, status, cause):
    (tmp_path / "out.wav").write_text("old")
    said = run_command("say", "-o", "out.wav", *flags, *arguments, cwd=tmp_path, input=b"\xff")
    assert said.returncode == status
    assert cause in said.stderr.decode()
    assert b"Traceback" not in said.stderr
    assert [path.read_text() for path in tmp_path.glob("*out*")] == ["old"]


def test_subtitles_are_written_beside_the_audio(flags, tmp_path):
    _, *say, subtitles = shlex.split(*recipe("Subtitles", "sh"))
    refused = run_command(*say, "a.txt", *flags, cwd=tmp_path)
    assert refused.returncode == 2 and b".vtt or .srt" in refused.stderr
    assert run_command(*say, subtitles, *flags, cwd=tmp_path).returncode == 0
    number, times, text = (tmp_path / subtitles).read_text(encoding="utf-8").strip().splitlines()
    assert (number, text) == ("1", "It is 21 °C inside.")
    seconds = len(read_wav(tmp_path / "inside.wav")) / 24_000
    assert float(times[-6:].replace(",", ".")) == pytest.approx(seconds, abs=0.3)
