import asyncio

import pytest
from jsonschema import Draft202012Validator

from tests.remotes import FakeOpenAiServer
from wyoming_vibevoice.model.backends import requirements
from wyoming_vibevoice.settings.schema import LOCKED, NAMES

KEY = "PRIVATE-key"


@pytest.fixture
async def api(fake, start, start_api, tmp_path):
    """Its remotes are in the file, and only the first is in use."""
    remote = await fake()
    listing = {"/v1/audio/voices": {"voices": ["heart"]}}
    async with FakeOpenAiServer(listing) as first, FakeOpenAiServer(listing) as second:
        (tmp_path / "settings.yaml").write_text(
            f"# mine\nspeed: 1.1\nremotes:\n  - {{name: r0, url: '{remote.uri}'}}\n"
            f"  - {{name: box, url: '{first.uri}/v1?key=PRIVATE', api_key: {KEY}}}\n"
        )
        api = await start_api(await start(remote), remotes=None)
        api.first, api.second = first, second
        yield api


async def change(api, status=200, **values):
    revision = (await api.json("GET", "/api/settings"))["revision"]
    body = {"revision": revision, "values": values}
    return await api.json("PATCH", "/api/settings", body, status=status)


async def remotes(api):
    return (await api.json("GET", "/api/settings"))["settings"]["remotes"]["value"]


async def test_a_precision_that_needs_torch_is_refused_without_it(api, tmp_path, monkeypatch):
    await change(api, precision="bfloat16")
    monkeypatch.setattr(requirements, "torch_installed", lambda: False)
    refusal = await change(api, 400, precision="float32")
    assert "precision float32 needs torch" in refusal["problems"]["precision"]
    assert "float32" not in (tmp_path / "settings.yaml").read_text()
    await change(api, speed=1.2)  # a mistake that is there already blocks no other change
    await change(api, precision=None)


async def test_a_form_gets_values_origins_and_a_schema_but_no_secret(api):
    answer = await api.json("GET", "/api/settings")
    settings, schema = answer["settings"], answer["schema"]
    assert "PRIVATE" not in str(answer)
    assert list(settings) == list(schema["properties"]) == NAMES
    origins = [settings[name]["origin"] for name in ("speed", "engine", "cfg")]
    assert (origins, settings["engine"]["writable"]) == (["file", "flag", "default"], False)
    assert schema["properties"]["steps"] == {
        **{"type": "integer", "minimum": 1, "maximum": 50},
        "default": 5,
        "description": "VibeVoice refines its sound this many times. Fewer steps are faster.",
    }
    assert all({"type", "anyOf"} & set(each) for each in schema["properties"].values())
    values = {name: s["value"] for name, s in settings.items() if s["value"] is not None}
    Draft202012Validator(schema).validate(values)


async def test_every_writable_value_can_be_sent_back_as_it_came(api):
    before, running = (await change(api))["settings"], api.context.service.settings
    await change(api, **{name: s["value"] for name, s in before.items() if s["writable"]})
    assert api.context.service.settings == running


async def test_a_change_is_saved_and_applied_before_the_answer(api, tmp_path):
    settings = (await change(api, cfg=2, speed=None, loudness="off", max_concurrent=77))["settings"]
    running = api.context.service.settings
    assert (running.cfg, running.sound.speed, running.sound.loudness) == (2, 1, None)
    assert running.max_concurrent != settings["max_concurrent"]["value"] == 77
    assert [name for name, s in settings.items() if s["pending_restart"]] == ["max_concurrent"]
    assert "# mine" in (tmp_path / "settings.yaml").read_text()


async def test_of_two_tabs_one_is_told_to_look_again(api):
    revision = (await api.json("GET", "/api/settings"))["revision"]
    bodies = [{"revision": revision, "values": {"steps": steps}} for steps in (7, 8)]
    answers = await asyncio.gather(*(api.http.patch("/api/settings", json=b) for b in bodies))
    statuses = [answer.status for answer in answers]
    assert sorted(statuses) == [200, 409]
    assert api.context.service.settings.steps == 7 + statuses.index(200)


async def test_each_bad_field_is_named_and_nothing_is_saved(api):
    failure = await change(api, 400, cfg=2, steps=0, sped=None, remotes=[{"url": "nowhere"}])
    assert failure["problems"].keys() == {"steps", "sped", "remotes.0.url"}
    assert "from 1 to 50" in failure["problems"]["steps"]
    assert api.context.source.read().cfg is None
    assert "engine" in (await change(api, 400, remotes=[]))["problems"]


async def test_a_client_cannot_widen_access_or_name_a_path(api, tmp_path):
    for value in ("x" * 20, None):
        failure = await change(api, 403, **dict.fromkeys([*LOCKED, "engine"], value))
        assert failure["problems"].keys() == {*LOCKED, "engine"}
    socket = f"unix://{tmp_path}/none.sock"
    failure = await change(api, 400, stt=socket, remotes=[socket])
    assert failure["problems"].keys() == {"stt", "remotes.0.url"}
    await api.json("POST", "/api/remotes/test", {"url": socket}, status=400)


async def test_a_mistake_in_the_file_is_shown_and_can_be_put_right(api):
    path = api.context.source.path
    path.write_text(path.read_text().replace("speed: 1.1", "speed: 9"))
    assert "line 2: speed must be" in (await api.json("GET", "/api/settings"))["mistake"]
    assert (await change(api, speed=1))["mistake"] is None


async def test_a_remote_keeps_its_secrets_only_at_its_address(api):
    r0, box = await remotes(api)
    await change(api, remotes=[r0, box | {"name": "renamed"}])
    saved = api.context.source.read().remotes[1]
    assert (saved.name, saved.api_key, saved.url.endswith("PRIVATE")) == ("renamed", KEY, True)
    for url, field in ((api.second.uri, "api_key"), (f"{api.second.uri}/v1?***", "url")):
        moved = box | {"name": "renamed", "url": url}
        failure = await change(api, 400, remotes=[r0, moved])
        assert failure["problems"].keys() == {f"remotes.1.{field}"}
        failure = await api.json("POST", "/api/remotes/test", moved, status=400)
        assert failure["problems"].keys() == {field}
    await change(api, remotes=[r0, {"name": "renamed", "url": api.second.uri}])
    assert "PRIVATE" not in api.context.source.path.read_text()
    assert not any(seen.query or "Authorization" in seen.headers for seen in api.second.seen)


async def test_a_remote_is_tested_before_it_is_saved(api, fake):
    tested = await api.json("POST", "/api/remotes/test", (await remotes(api))[1])
    assert tested == {"ok": True, "error": None, "voices": ["heart"]}
    assert api.first.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    await (gone := await fake()).stop()
    tested = await api.json("POST", "/api/remotes/test", {"url": gone.uri})
    assert (tested["ok"], "refused" in tested["error"]) == (False, True)
