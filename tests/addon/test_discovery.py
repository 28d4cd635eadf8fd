import asyncio
from dataclasses import replace

from addon import discovery
from tests.addon.running import local_places
from tests.addon.supervisor import TOKEN
from tests.support import until


async def test_home_assistant_hears_of_it_only_once_it_has_a_voice(
    supervisor, fake, tmp_path, monkeypatch
):
    answers, ask = [], discovery._offers_a_voice
    monkeypatch.setattr(
        discovery, "_offers_a_voice", lambda a: answers.append(ask(a)) or answers[-1]
    )
    server = await fake(voices={})
    await server.stop()
    places = local_places(tmp_path, supervisor.url)
    places = replace(places, wyoming_port=server.port, hostname="a1b2c3d4-vibevoice")
    announcing = asyncio.create_task(asyncio.to_thread(discovery.announce, places, TOKEN, 0.01))
    await until(lambda: answers)
    await server.start()
    answers_before = len(answers)
    await until(lambda: len(answers) > answers_before + 2)
    too_early = list(supervisor.discoveries)
    server.voices = {"fake": ["en"]}
    await announcing
    assert too_early == []
    assert supervisor.discoveries[0]["config"] == {"uri": f"tcp://a1b2c3d4-vibevoice:{server.port}"}
