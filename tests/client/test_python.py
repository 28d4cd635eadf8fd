import ast
import asyncio
import itertools
import math
import pickle
import random
import sys
from pathlib import Path

import pytest

from tests.support import set_limits, until
from wyoming_vibevoice import client as package
from wyoming_vibevoice.client import Client, Done, Sentence, SpeechError, Started, Word, inbox
from wyoming_vibevoice.client.server import Server

TEXT = "The front door is locked. It is 21.5 °C inside."
PACED = {"lead_ms": 100}  # so that it is still running when the test acts


async def words(text):
    for word in text.split(" "):
        yield word + " "


async def endless():
    yield "The door is locked. And the rest of it "
    await asyncio.Event().wait()


async def first_audio(items):
    while not isinstance(await anext(items), bytes):
        pass


async def failure(reply):
    with pytest.raises(SpeechError) as caught:
        await reply.read()
    return caught.value


@pytest.fixture
async def client(proxy):
    async with Client(proxy.url, seed=1) as client:
        yield client


def client_with(proxy, **times):
    client = Client(proxy.url, seed=1)
    client._server = Server(proxy.url, None, **times)
    return client


def test_the_public_names_are_these():
    def public(kind):
        return " ".join(name for name in dir(kind) if not name.startswith("_"))

    assert " ".join(package.__all__) == (
        "Client Done Options Reply Sentence SpeechError Spoken Started Voice VoiceChanged Word"
    )
    assert public(Client) == "interrupt speak update voices"
    assert public(package.Reply) == "flush id interrupt read warnings"


def test_it_needs_only_aiohttp():
    for path in Path(package.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", node.names[0].name)
                usual = name.partition(".")[0] in {"aiohttp", *sys.stdlib_module_names}
                assert usual or name.startswith(package.__name__ + ".")


async def test_a_reply_is_typed_events_around_its_audio(client):
    items = [item async for item in client.speak(TEXT, sample_rate=16_000)]
    kinds = [type(item) for item in items]
    assert kinds.index(Started) < kinds.index(bytes)
    assert items[kinds.index(Started)].sample_rate == 16_000
    assert "twenty-one" in " ".join(item.spoken for item in items if isinstance(item, Sentence))
    heard_s = sum(len(item) for item in items if isinstance(item, bytes)) / 32_000
    assert (items[-1].interrupted, items[-1].audio_s) == (None, pytest.approx(heard_s, abs=1e-3))


async def test_replies_share_a_socket_but_not_their_options(client, proxy):
    texts = [("Hello there.", {}), ("Hello there.", {"seed": 2}), (words("Hello there."), {})]
    replies = [client.speak(text, **options) for text, options in [*texts, *[("", {})] * 20]]
    first, other, again, *empty = await asyncio.gather(*(reply.read() for reply in replies))
    assert first == again != other
    assert all(empty)
    assert proxy.count("/stream") == 1


async def test_flush_speaks_before_the_text_goes_on(client):
    heard = asyncio.Event()

    async def text():
        yield "One moment"
        reply.flush()
        await heard.wait()
        yield " Done."

    reply, written = client.speak(text()), []
    async for item in reply:
        if isinstance(item, Sentence):
            written.append(item.written.strip())
            heard.set()
    assert written == ["One moment", "Done."]


async def test_only_done_follows_an_interruption(client):
    reply, waiting = client.speak(endless(), **PACED), client.speak(TEXT)
    await first_audio(items := aiter(reply))
    client.interrupt()
    assert [(type(item), item.interrupted) async for item in items] == [(Done, "client")]
    assert [item.interrupted async for item in waiting] == ["client"]
    assert await client.speak("Next.").read()


async def test_leaving_the_loop_stops_the_reply_and_its_source(client, service):
    closed = asyncio.Event()

    async def text():
        try:
            async for fragment in endless():
                yield fragment
        finally:
            closed.set()

    async for item in client.speak(text()):
        if isinstance(item, bytes):
            break
    await closed.wait()
    await until(lambda: not service.replies)


async def test_an_update_lasts_and_a_refused_one_warns(client):
    before = await client.speak("Hello there.").read()
    reply = client.speak(endless())
    await first_audio(items := aiter(reply))
    client.update(cfg=99)
    client.update(cfg=3)
    reply.interrupt()
    assert [item async for item in items]
    assert [(warning.code, str(warning)[:3]) for warning in reply.warnings] == [
        ("bad-request", "cfg")
    ]
    assert before != await client.speak("Hello there.").read()
    assert before == await client.speak("Hello there.", cfg=None).read()


async def test_a_mistake_costs_only_its_own_reply(client, proxy):
    async def broken():
        yield "Hello"
        raise KeyError("mine")

    unknown, bad, long = (
        client.speak("Hello.", voice="nobody"),
        client.speak("Hello.", steps=0),
        client.speak("😀" * 200_000),
    )
    assert await unknown.read()
    assert [warning.code for warning in unknown.warnings] == ["bad-voice"]
    error = pickle.loads(pickle.dumps(await failure(bad)))
    assert (error.code, str(error)[:5], bool(error.suggestion)) == ("bad-request", "steps", True)
    assert (await failure(long)).code == "limit"
    with pytest.raises(KeyError, match="mine"):
        await client.speak(broken()).read()
    with pytest.raises(TypeError, match="'voices' is not an option"):
        client.speak("Hello.", voices="x")
    assert await client.speak("Hello.").read()
    assert proxy.count("/stream") == 1


async def test_busy_says_when_to_come_back(start, tiny, start_api):
    api = await start_api(
        await start(model=tiny, engine="vibevoice", max_concurrent=1, max_queue=0)
    )
    async with Client(api.url) as one, Client(api.url) as other:
        await first_audio(items := aiter(one.speak(TEXT * 20, **PACED)))
        error = await failure(other.speak("Hello."))
        await items.aclose()
    assert (error.code, error.retry_after_s >= 1) == ("busy", True)


async def test_the_token_is_sent_and_never_shown(service, start_api):
    api = await start_api(service, token="open-sesame-open-sesame")
    async with Client(api.url, token="open-sesame-open-sesame") as client:
        assert await client.speak("Hello.").read()
        voice = next(voice for voice in await client.voices() if voice.name == "en-Ada_woman")
        assert (voice.engine, voice.languages[0][:2], voice.experimental) == (
            "vibevoice",
            "en",
            False,
        )
    async with Client(api.url, token="wrong-wrong") as client:
        error = await failure(client.speak("Hello."))
        assert (error.code, error.__cause__) == ("unauthorized", None)
        with pytest.raises(SpeechError, match="token"):
            await client.voices()


async def test_a_slow_reader_holds_up_the_server_and_loses_nothing(start, fake, start_api):
    service = await start(await fake())
    api = await start_api(service)
    async with Client(api.url, sample_rate=48_000) as client:
        reply = client.speak("This sentence is said again and again. " * 30)
        await until(lambda: reply._inbox._bytes >= inbox.MAX_UNREAD_BYTES)
        await asyncio.sleep(0.5)
        assert reply._inbox._bytes < 2 * inbox.MAX_UNREAD_BYTES
        assert service.replies == 1
        items = [item async for item in reply]
    heard_s = sum(len(item) for item in items if isinstance(item, bytes)) / 96_000
    assert heard_s == pytest.approx(items[-1].audio_s, abs=1e-3)


@pytest.mark.parametrize("seed", range(2))
async def test_cuts_lose_and_repeat_nothing(client, proxy, seed):
    async def run():
        replies = [client.speak(words(text), chunk_ms=20) for text in (TEXT, "Good night.")]
        items = [item for reply in replies async for item in reply]
        audio = b"".join(item for item in items if isinstance(item, bytes))
        return audio, [item for item in items if isinstance(item, Sentence)]

    whole = await run()
    # The first cuts fall in the text going up, some in a handshake, and the rest in the audio.
    chance = random.Random(seed)
    ups = itertools.chain([chance.randint(900, 1200)], (chance.randint(300, 700) for _ in range(9)))
    downs = itertools.chain([math.inf], (int(2 ** chance.uniform(8, 15)) for _ in range(9999)))
    proxy.budgets = lambda: (next(ups, math.inf), next(downs))
    async with client_with(proxy, first_retry_s=0.001) as client:
        assert await run() == whole
    assert proxy.count("resume=") > 10
    assert proxy.count("numbered=") == 2


async def test_a_restart_fails_the_running_reply_and_no_other(client, restart):
    assert await client.speak("Hello.").read()
    await restart()
    await first_audio(items := aiter(client.speak(endless())))
    await restart()
    with pytest.raises(SpeechError) as caught:
        assert [item async for item in items]
    assert caught.value.code == "unavailable"
    assert await client.speak("Hello.").read()


async def test_a_session_that_died_unnoticed_costs_no_reply(client, proxy, service, start_api):
    assert await client.speak("Hello.").read()
    proxy.target = (await start_api(service)).url
    proxy.cut()
    assert await client.speak("Hello.").read()


async def test_it_gives_up_on_a_server_that_stays_away(proxy):
    async with client_with(proxy, resume_s=0.1) as client:
        await first_audio(items := aiter(client.speak(endless())))
        proxy.budgets = lambda: (0, 0)
        proxy.cut()
        with pytest.raises(SpeechError, match="no connection"):
            assert [item async for item in items]
        assert (await failure(client.speak("Hello."))).code == "unreachable"


async def test_without_room_to_resume_it_speaks_all_the_same(api, client, proxy):
    numbered = await client.speak("Hello.").read()
    set_limits(api.context, max_numbered=1)
    async with Client(proxy.url, seed=1) as plain:
        assert await plain.speak("Hello.").read() == numbered
        reply = plain.speak(endless())
        await first_audio(items := aiter(reply))
        proxy.cut()
        with pytest.raises(SpeechError, match="the connection broke"):
            assert [item async for item in items]


async def test_closing_ends_the_replies_and_leaves_no_task(api, service):
    async with Client(api.url) as client:
        running, waiting = client.speak(endless()), client.speak("Hello.")
        await until(lambda: service.replies)
    assert [(await failure(reply)).code for reply in (running, waiting)] == ["closed"] * 2
    files = [Path(task.get_coro().cr_code.co_filename) for task in asyncio.all_tasks()]
    assert Path(package.__file__).parent not in [file.parent for file in files]
    await until(lambda: not service.replies)
    with pytest.raises(SpeechError, match="closed"):
        client.speak("Hello.")


async def test_words_come_only_when_asked_for(client):
    told = [item async for item in client.speak(words(TEXT), words=True) if isinstance(item, Word)]
    assert [TEXT[word.start : word.end] for word in told] == [w.rstrip(".") for w in TEXT.split()]
    assert not [item async for item in client.speak(TEXT) if isinstance(item, Word)]
