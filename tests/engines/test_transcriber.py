import pytest
from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import Event, async_read_event

from tests.remotes import ScriptedServer, send, tone
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.errors import RemoteError


def listener(events, *answer):
    async def script(reader, writer):
        while (event := await async_read_event(reader)).type != "audio-stop":
            events.append(event)
        await send(writer, *answer)

    return ScriptedServer(script)


async def test_the_take_is_sent_as_whisper_wants_it():
    events = []
    async with listener(events, Event("transcript-start"), Transcript(" Hello\nthere.")) as server:
        assert await transcribe(server.uri, tone(1.5), "pt-BR") == "Hello there."
    request, start, *chunks = events
    assert (request.type, request.data["language"]) == ("transcribe", "pt")
    assert (start.type, start.data["rate"]) == ("audio-start", 16_000)
    assert sum(len(chunk.payload) for chunk in chunks) == 1.5 * 16_000 * 2


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([], "closed the connection"),
        ([Error("no model")], "no model"),
        ([Transcript(7)], "no text"),
    ],
)
async def test_no_transcript_is_a_failure(answer, cause):
    async with listener([], *answer) as server:
        with pytest.raises(RemoteError, match="speech-to-text server: ") as raised:
            await transcribe(server.uri, tone(0.1), "en")
    assert cause in raised.value.in_full


async def test_a_server_that_never_answers_is_given_up():
    async with ScriptedServer(lambda reader, writer: reader.read()) as server:
        with pytest.raises(RemoteError, match="no transcript within"):
            await transcribe(server.uri, tone(0.1), "en", answer_s=0.05)
