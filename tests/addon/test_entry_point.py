"""The real entry point, with an options.json, against a mock of the Supervisor."""

import asyncio
import shutil
from contextlib import closing, suppress

import aiohttp

from tests.addon.image import replay
from tests.addon.running import CORE_PEER
from tests.addon.supervisor import PEER
from tests.manual import recipe
from tests.support import PIPER_VOICE
from tests.wyoming_client import ask, audio_of
from wyoming_vibevoice.server.http.app import ROUTES

TOKEN = "a-token-for-the-tests"
BROWSER = {"Host": "homeassistant.local:8123", "Origin": "https://home.example:8443"}
QUICK_RETRIES = "import addon.discovery; addon.discovery.FIRST_RETRY_S = 0.01"


async def voices_of(addon):
    [info] = await ask(addon.uri, "describe", "info")
    return {voice["name"] for voice in info.data["tts"][0]["voices"]}


async def test_the_images_files_are_discovered_speak_and_stop_cleanly(
    start_addon, supervisor, fake, tmp_path
):
    replay(image := tmp_path / "image", run=False)
    supervisor.faults += [502, 502, 403]
    addon = await start_addon(
        before=f"{QUICK_RETRIES}; import wyoming_vibevoice as w; assert 'source' in w.__file__",
        cwd=image,
        environment={"PYTHONPATH": str(image / "source")},
        gpu_server=(await fake()).uri,
        debug=True,
    )
    assert supervisor.discoveries == [{"service": "wyoming", "config": {"uri": addon.uri}}]
    assert addon.log.count("did not take the discovery") == 2  # once for each cause
    await addon.logs("gpu is ready")
    assert audio_of(await ask(addon.uri, "synthesize", "audio-stop", text="Hello.")).std() > 0.01
    assert "DEBUG" in addon.log and "the-supervisors-token" not in addon.log
    async with supervisor.http.get(f"{addon.url}/") as watchdog:
        assert watchdog.status == 200
    addon.process.terminate()
    assert await asyncio.to_thread(addon.process.wait) == 0


async def test_without_a_token_only_ingress_is_trusted_whatever_the_headers(start_addon, fake):
    addon = await start_addon(gpu_server=(await fake()).uri)
    await addon.logs("gpu is ready")
    assert "message" in await addon.json("/health", **BROWSER)
    await addon.json("/api/text", {"text": "21 °C"}, "POST", **BROWSER)
    claims = {
        "X-Forwarded-For": PEER,
        "X-Ingress-Path": "/api/hassio_ingress/secret",
        "Authorization": f"Bearer {TOKEN}",
    }
    asked = [(r.method, r.path) for r in ROUTES] + [("GET", "/"), ("GET", "/static/speech.js")]
    async with aiohttp.ClientSession(addon.url, headers=claims) as another_addon:
        for method, path in asked:
            async with another_addon.request(method, path) as answer:
                assert answer.status == 403, path


async def test_the_published_ports_ask_for_the_token_and_keep_to_the_list(
    start_addon, fake, tmp_path
):
    addon = await start_addon(
        gpu_server=(await fake()).uri, token=TOKEN, allow_clients="127.0.1.0/24", debug=True
    )
    await addon.logs("gpu is ready")
    assert "message" in await addon.json("/health", **BROWSER)
    await addon.json("/api/status", **BROWSER)  # ingress still needs none

    speech = {"model": "tts-1", "input": "Hello.", "voice": "alloy", "response_format": "wav"}
    claims = {"X-Forwarded-For": PEER, "X-Ingress-Path": "/api/hassio_ingress/secret"}
    async with aiohttp.ClientSession(addon.url, headers=claims) as client:
        for offered, status in (("", 401), (TOKEN[:-1], 401), (TOKEN, 200)):
            key = {"Authorization": f"Bearer {offered}"} if offered else {}
            async with client.post("/v1/audio/speech", json=speech, headers=key) as answer:
                assert answer.status == status
                assert (await answer.read()).startswith(b"RIFF") == (status == 200)
        async with client.get("/health") as answer:
            assert await answer.json() == {"ready": True}
        async with client.get("/api/settings", headers=key) as answer:
            assert answer.status == 200 and TOKEN not in await answer.text() + addon.log

    [curl] = recipe("Open WebUI", "sh")
    curl = curl.replace("http://HOME_ASSISTANT_ADDRESS:8099", addon.url).replace(
        "YOUR_TOKEN", TOKEN
    )
    assert await (await asyncio.create_subprocess_shell(curl, cwd=tmp_path)).wait() == 0
    assert (tmp_path / "hello.mp3").stat().st_size > 1000

    for source, admitted in ((CORE_PEER, True), ("127.0.1.9", True), ("127.0.2.9", False)):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", addon.places.wyoming_port, local_addr=(source, 0)
        )
        with closing(writer):
            writer.write(b'{"type": "describe"}\n')
            answer = b""
            with suppress(ConnectionError):
                answer = await reader.readline()
            assert (b'"info"' in answer) == admitted, source


async def test_the_page_sets_what_the_options_leave_open(start_addon, fake):
    addon = await start_addon(gpu_server=(await fake()).uri, threads=1)
    shown = (await addon.json("/api/settings"))["settings"]
    for name in ("threads", "remotes", "ingress", "voices_dir", "zeroconf"):
        assert (shown[name]["origin"], shown[name]["writable"]) == ("flag", False)
        await addon.change(403, **{name: None})
    await addon.change(engine="gpu,piper", sentence_gap_ms=300)
    addon.process.terminate()
    await asyncio.to_thread(addon.process.wait)

    # Without gpu_server, the page's choice of engine names one that is not there.
    addon = await start_addon(None)
    assert "Going back to the default for engine" in addon.log
    shown = (await addon.json("/api/settings"))["settings"]
    assert (shown["engine"]["value"], shown["sentence_gap_ms"]["value"]) == ("auto", 300)


async def test_a_small_machine_is_told_so_and_speaks_with_piper_and_voices_from_share(
    start_addon, piper_data, piper_files, hub
):
    small = """
from wyoming_vibevoice import machine
machine.available_bytes = lambda: 900_000_000
"""
    addon = await start_addon("device: cpu", small, environment={"HF_ENDPOINT": hub.url})
    told = "VibeVoice is unavailable: this machine has too little memory"
    await addon.logs(f"Piper speaks for now. {told}")
    health, status = await addon.json("/health"), await addon.json("/api/status")
    assert health["engine"] == "piper" and told in health["message"]
    assert told in status["speaking"]["why"] and told in status["verdict"]["summary"]
    # Piper may by now have asked for a man's voice, to match the default one.
    assert all(path.startswith("rhasspy/piper-voices/") for path, _ in hub.requests)
    assert not (piper_data / "models" / "vibevoice").exists()

    addon.places.voices.mkdir(parents=True)
    for path in piper_files:
        shutil.copy(path, addon.places.voices / path.name.replace(PIPER_VOICE, "en_GB-mine-low"))
    await addon.logs("Reloaded")
    assert "en_GB-mine-low" in await voices_of(addon)
    voice = {"name": "en_GB-mine-low"}
    assert len(audio_of(await ask(addon.uri, "synthesize", "audio-stop", text="Hi.", voice=voice)))
    assert (await addon.json("/api/status"))["replies"][0]["voice"] == "en_GB-mine-low"
