import io

import av
import pytest

from tests.audio.decoding import decode
from tests.support import until


@pytest.mark.parametrize("format", ["wav", "flac"])
async def test_a_stored_reply_states_its_length(fake, start, start_api, format):
    service = await start(await fake(), cache=True, render_ahead=False)
    api, asked = await start_api(service), {"input": "It is locked.", "response_format": format}
    answers = []
    for _ in range(2):
        async with api.http.post("/v1/audio/speech", json=asked) as response:
            answers.append(await response.read())
        await until(lambda: service.phrases.cache.size()[0])
    made, stored = answers
    with av.open(io.BytesIO(stored)) as file:
        by_ffmpeg = file.streams.audio[0].duration
    stated = by_ffmpeg if format == "flac" else int.from_bytes(stored[40:44], "little") / 2
    assert stated == len(decode(stored, format, 24_000)) == len(decode(made, format, 24_000))
