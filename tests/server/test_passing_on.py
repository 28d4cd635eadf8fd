"""What a client asks for reaches a remote, through each door and through a second server."""

import asyncio
from contextlib import aclosing
from types import SimpleNamespace

import numpy as np
import pytest
from goldens import signal_to_error_db

from tests.remotes import FakeVoicebox, profile
from tests.server.test_stream import one
from tests.support import COMMAND, PIPER_VOICE, spoken, until
from tests.wyoming_client import ask
from wyoming_vibevoice.audio import to_pcm
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases.takes import Takes

TEXT = "The door is locked."


@pytest.fixture
async def voicebox():
    profiles = [profile("Joker", default_engine="chatterbox_turbo"), profile("Ada")]
    async with FakeVoicebox(profiles) as server:
        yield server


def sent(voicebox, *names):
    return [tuple(map(body.get, names)) for body in voicebox.requests]


async def test_each_door_takes_instructions(voicebox, start, start_api, tmp_path):
    api = await start_api(service := await start(voicebox))
    await one(api, text=TEXT, instructions="Socket.", seed=1, lang="fr", voice="Ada")
    async with api.http.post("/v1/audio/speech", json={"input": TEXT, "instructions": "API."}) as r:
        assert await r.read()
    async with WyomingServer(service, Address("127.0.0.1", 0)) as server:
        context = {"instructions": "Wyoming.", "seed": "none", "steps": 999}
        await ask(server.uri, "synthesize", "audio-stop", text=TEXT, context=context)
    flags = f"--remote box={voicebox.uri} --engine box --data-dir {tmp_path} -o {tmp_path}/a.wav"
    say = await asyncio.create_subprocess_exec(
        *COMMAND, "say", TEXT, "--instructions", "Say.", *flags.split()
    )
    assert await say.wait() == 0
    assert sent(voicebox, "instruct", "seed", "language") == [
        ("Socket.", 1, "fr"),
        *((door, None, "en") for door in ("API.", "Wyoming.", "Say.")),
    ]
    refused, _ = await one(api, text=TEXT, instructions="x" * 4097)
    assert "instructions must be text of up to 4,096" in str(refused.of("error"))


async def test_only_what_reaches_the_remote_makes_another_take(voicebox, start):
    service = await start(voicebox, cache=True, render_ahead=False)

    async def is_made(**asked):
        before = len(voicebox.requests)
        await spoken(service, TEXT, "Ada", **{"seed": None} | asked)
        await until(lambda: not service.syntheses)
        return len(voicebox.requests) > before

    for asked in (
        {},
        {"instructions": "A."},
        {"instructions": "B."},
        {"seed": 1},
        {"language": "fr"},
    ):
        assert [await is_made(**asked), await is_made(**asked)] == [True, False]
    assert not await is_made(language="en-GB", instructions=" ", sampling=Sampling(9, 2.0, "ode"))
    voicebox.routes["/profiles"][1]["default_engine"] = "luxtts"
    await service.engines[0].load()
    assert await is_made()


async def test_replies_with_other_instructions_are_not_shared(voicebox, start):
    service, voicebox.delay_s = await start(voicebox), 0.05
    await asyncio.gather(*(spoken(service, TEXT, instructions=how) for how in "ABA"))
    assert sorted(sent(voicebox, "instruct")) == [("A",), ("B",)]


async def test_a_pinned_take_does_not_answer_instructions(voicebox, start):
    service = await start(voicebox, cache=True, render_ahead=False)
    takes = await Takes.of(service, TEXT, service.engines[0].voices()[0])
    await spoken(service, TEXT, seed=None)
    await until(lambda: not service.syntheses)
    await takes.pin((await takes.listed())[0].id)
    await spoken(service, TEXT, seed=None, instructions="Shout.")
    assert sent(voicebox, "instruct") == [(None,), ("Shout.",)]


async def test_the_next_sentence_is_asked_for_while_one_plays(voicebox, start):
    service, sentence = (
        await start(voicebox),
        "This sentence takes a good three seconds to say, or near it. ",
    )
    audio = service.speak(TextFeed.whole(sentence * 20), SpeechRequest.of(service.settings))
    async with aclosing(audio):
        await anext(audio)  # and the listener has heard no more
        await until(lambda: len(voicebox.requests) == 4)
        await asyncio.sleep(0.1)
        assert len(voicebox.requests) == 4


@pytest.mark.parametrize("door", ["wyoming", "http"])
async def test_a_server_of_ours_gets_seed_cfg_and_steps(
    service, server, api, start, door, tmp_path
):
    box = SimpleNamespace(uri=server.uri if door == "wyoming" else api.url)
    front, reports = await start(box, data_dir=tmp_path / "front"), []
    begin = service.reply
    service.reply = lambda feed, request: reports.append(request) or begin(feed, request)
    usual = service.settings.solver
    takes = [
        await spoken(front, "Hello there.", seed=seed, sampling=Sampling(3, 2.0, usual))
        for seed in (1, 1, 2)
    ]
    # Not always to the bit: how many frames are decoded together depends on the listener's lead.
    assert signal_to_error_db(takes[0], takes[1]) > 60 and not np.array_equal(takes[0], takes[2])
    assert (reports[0].seed, reports[0].sampling) == (1, Sampling(3, 2.0, usual))
    assert {(v.name, v.experimental) for v in front.engines[0].voices()} == {
        (v.name, v.experimental) for v in await service.resolver.voices()
    }


async def test_a_seed_gives_the_same_level_however_the_remotes_audio_arrives(start, fake):
    service = await start(remote := await fake(rtf=0.1))
    in_chunks = await spoken(service, text := "The front door is locked now.", seed=1)
    remote.rtf = 0
    remote.chunks_of = lambda sentence: at_once(to_pcm(remote.samples_for(sentence)))
    assert signal_to_error_db(in_chunks, await spoken(service, text, seed=1)) > 60


async def at_once(pcm):
    yield pcm


async def test_a_box_keeps_its_own_steps_unless_a_client_asks(start, start_api, tiny, tmp_path):
    box = await start(model=tiny, engine="vibevoice", steps=2)
    await box.pool.wait_for_engine()
    begin, asked = box.reply, []
    async with WyomingServer(box, Address("127.0.0.1", 0)) as server:
        api = await start_api(front := await start(server, data_dir=tmp_path / "front"))
        box.reply = lambda feed, request: asked.append(request) or begin(feed, request)
        await one(api, text="Hi.")
        await one(api, text="Hi.", steps=5)
        assert [request.sampling.steps for request in asked] == [2, 5]
        assert all(v["tunable"] for v in (await api.json("GET", "/api/voices"))["voices"])

        before = front.engines[0].voices()
        await (await start_api(box, steps=3)).context.reload()
        await front.engines[0].load()
        assert before[0].model != front.engines[0].voices()[0].model


async def test_instructions_and_cues_pass_through_a_server_of_ours(voicebox, start, tmp_path):
    async with WyomingServer(await start(voicebox), Address("127.0.0.1", 0)) as box:
        front = await start(box, data_dir=tmp_path / "front")
        for voice in ("Joker", "Ada"):
            await spoken(front, "Well [laugh] no.", voice, "fr", 3, instructions="Dryly.")
    assert sent(voicebox, "text", "instruct", "seed", "language") == [
        ("Well [laugh] no.", "Dryly.", 3, "fr"),
        ("Well no.", "Dryly.", 3, "fr"),
    ]


@pytest.mark.parametrize("relayed", [False, True])
async def test_a_cloned_voice_speaks_its_engines_other_languages(
    voicebox, start, tmp_path, relayed
):
    voicebox.routes["/profiles"].append(profile("Oma", language="de"))
    async with WyomingServer(service := await start(voicebox), Address("127.0.0.1", 0)) as box:
        front = await start(box, data_dir=tmp_path / "front") if relayed else service
        await spoken(front, "Дверь открыта.", "Ada", "ru")
        await spoken(front, "문이 열려 있습니다.", "Ada")
        await spoken(front, '<speak><lang xml:lang="de">Es sind 2.</lang></speak>', "Ada")
        await spoken(front, "Guten Tag.", None, "de")
        with pytest.raises(VoiceError, match="Joker cannot speak Cyrillic"):
            await spoken(front, "Дверь открыта.", "Joker", "ru")
    assert sent(voicebox, "profile_id", "text", "language") == [
        ("id-Ada", "Дверь открыта.", "ru"),
        ("id-Ada", "문이 열려 있습니다.", "ko"),
        ("id-Ada", "Es sind zwei.", "de"),
        ("id-Oma", "Guten Tag.", "de"),
    ]


@pytest.mark.parametrize(("order", "speaker"), [("r0,piper", "piper"), ("r0", "r0")])
async def test_a_boxs_fallback_voices_are_spoken_here(fake, start, piper_data, order, speaker):
    main = await fake()
    box = await start(main, engine="r0,piper", data_dir=piper_data)
    async with WyomingServer(box, Address("127.0.0.1", 0)) as server:
        front = await start(server, engine=order, data_dir=piper_data)
        engines = {voice.name: voice.engine for voice in await front.resolver.voices()}
        chosen = (await front.resolver.resolve(PIPER_VOICE)).voices[0]
    assert (engines["fake"], engines[PIPER_VOICE], chosen.engine) == ("r0", speaker, speaker)


@pytest.mark.parametrize(
    ("text_format", "text", "said"),
    [
        (None, "Press <Enter> now.", ["Press now."]),
        ("text", "<think>Hm.</think>Press <Enter> now.", ["Press Enter now."]),
        ("text", 'Use <break time="2s"/> here.', ["Use break"]),
        (None, "The door\n\n  is <b>locked</b>.", ["The door.", "is locked."]),
        ("ssml", "<speak>The door\r\n\r\n  is <b>locked</b>.</speak>", ["The door is locked."]),
        (["odd"], "Press <Enter> now.", ["Press now."]),
    ],
)
async def test_wyomings_text_format_is_followed(voicebox, start, text_format, text, said):
    async with WyomingServer(await start(voicebox), Address("127.0.0.1", 0)) as server:
        await ask(server.uri, "synthesize", "audio-stop", text=text, text_format=text_format)
    for (heard,), beginning in zip(sent(voicebox, "text"), said, strict=True):
        assert heard.startswith(beginning)


async def test_open_webui_gets_its_lists_without_the_token(fake, start, start_api):
    api = await start_api(await start(await fake()), token="a-long-enough-token")
    assert (await api.json("GET", "/v1/audio/voices"))["voices"][0]["id"] == "fake"
    assert (await api.json("GET", "/v1/audio/models"))["models"][0]["id"] == "vibevoice"
    assert (await api.json("GET", "/v1/models"))["data"][0]["id"] == "vibevoice"
    for path in ("/v1/models/vibevoice", "/api/voices"):
        await api.json("GET", path, status=401)
    await api.json("POST", "/v1/audio/speech", {"input": TEXT}, status=401)
    async with api.http.get("/v1/audio/voices", headers={"Authorization": "Bearer no"}) as wrong:
        assert wrong.status == 401
    model = await api.json("GET", "/v1/models/vibevoice", token="a-long-enough-token")
    assert model["id"] == "vibevoice"
