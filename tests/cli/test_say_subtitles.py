from tests.support import read_wav, run_command


def test_the_audio_is_kept_when_the_subtitles_find_no_room(piper_data, tmp_path):
    (tmp_path / "a.vtt").symlink_to("/dev/full")
    text = "Hello" + "!" * 10_000  # more than a file's buffer holds
    flags = ["-o", "a.wav", "--subtitles", "a.vtt", "--engine=piper", "--data-dir", piper_data]
    said = run_command("say", text, *flags, cwd=tmp_path)
    assert said.returncode == 1 and b"cannot write a.vtt: No space" in said.stderr
    assert read_wav(tmp_path / "a.wav").std() > 0.01
