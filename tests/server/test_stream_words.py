"""`word` events on `/stream`, compared with the audio that comes with them."""

import numpy as np
import pytest

from tests.audio.test_sounds import write_sound
from tests.remotes import tone
from tests.server.test_stream import act, connect, one, read
from tests.speech.test_words import onsets, speech
from tests.support import until

TEXT = (
    '😀 Morning, everyone. <audio src="ding">A bell.</audio>🎉 Listen, <break time="600ms"/>'
    '<prosody rate="slow">slowly, please.</prosody>'
)
WORDS = ["Morning", "everyone", "Listen", "slowly", "please"]


@pytest.fixture
async def api(start, start_api, fake, tmp_path):
    write_sound(tmp_path / "mine" / "ding.wav", tone(0.5, hertz=800))
    remote = await fake()
    remote.samples_for = lambda sentence: speech(sentence)[0]
    service = await start(remote, sounds_dir=str(tmp_path / "mine"), cache=True, render_ahead=False)
    api = await start_api(service)
    api.cache = service.phrases.cache
    return api


def assert_words_are_where_they_are_heard(heard, rate):
    words = heard.of("word")
    assert [TEXT[word["start"] : word["end"]] for word in words] == WORDS
    sounds = np.delete(onsets(heard.audio, rate, 0.1), 2)  # the third is the bell
    np.testing.assert_allclose([word["sample"] for word in words], sounds, atol=0.05 * rate)


async def test_words_follow_sounds_breaks_speed_and_rate_also_from_the_cache(api):
    made, _ = await one(api, text=TEXT, words="true")
    assert_words_are_where_they_are_heard(made, 24_000)
    await until(lambda: api.cache.size()[0] == 3)
    stored, _ = await one(api, text=TEXT, words="true", speed=1.4, sample_rate=44_100)
    assert stored.of("started")[0]["source"] == "stored"
    assert_words_are_where_they_are_heard(stored, 44_100)


async def test_words_change_nothing_else_and_come_behind_the_first_audio(api):
    plain, _ = await one(api, text=TEXT, fresh="true")
    timed, _ = await one(api, text=TEXT, fresh="true", words="true")
    assert not plain.of("word") and abs(len(plain.audio) - len(timed.audio)) < 500
    assert timed.messages.index(timed.chunks[0]) < timed.messages.index(timed.of("word")[0])


async def test_each_reply_of_a_session_counts_from_its_own_start(api):
    async with connect(api, words="true", sample_rate=8000) as socket:
        for _ in range(2):
            for letter in TEXT:
                await act(socket, "text", text=letter)
            await act(socket, "end")
            assert_words_are_where_they_are_heard(await read(socket, "done"), 8000)
