import errno
import os

import pytest


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/api/settings", {"values": {"speed": 1.5}}),
        ("PUT", "/api/pronunciations", {"text": "a = b"}),
    ],
)
async def test_a_full_disk_is_not_a_bad_setting(light_api, monkeypatch, method, path, body):
    def fsync(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    body = body | {"revision": (await light_api.json("GET", path))["revision"]}
    monkeypatch.setattr(os, "fsync", fsync)
    told = await light_api.json(method, path, body, status=507)
    assert told["code"] == "cannot-save"
    assert "No space left" in told["error"]
