import asyncio
import gzip
import hashlib
import logging
import os
import random
import shutil
import time
import traceback
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.file_server import FileServer
from wyoming_vibevoice.errors import DownloadError
from wyoming_vibevoice.files.download import fetch, fetch_at_leisure
from wyoming_vibevoice.files.remote import RemoteFile

BODY = random.Random(0).randbytes(300_000)


@pytest.fixture
def file(hub, tmp_path):
    hub.files["weights"] = BODY
    checksum = f"sha256:{hashlib.sha256(BODY).hexdigest()}"
    return RemoteFile(f"{hub.url}/weights", tmp_path / "new" / "weights", checksum, len(BODY))


def leave_partial(file, data):
    (file.path.parent / ".partial").mkdir(parents=True)
    (file.path.parent / ".partial" / file.path.name).write_bytes(data)


async def test_progress_is_reported_and_logged(file, caplog):
    caplog.set_level(logging.INFO)
    reports = []
    await fetch([file], lambda *told: reports.append(told), log_every_s=0)
    assert file.path.read_bytes() == BODY
    assert reports[-1] == ("weights: 0.3 of 0.3 MB", 1)
    assert f"Downloading {reports[-1][0]}" in caplog.text


async def test_a_second_start_asks_for_nothing_and_reads_nothing(hub, file, monkeypatch):
    await fetch([file])
    monkeypatch.delattr(hashlib, "file_digest")
    await fetch([file])
    assert len(hub.requests) == 1


async def test_an_edit_that_keeps_size_and_date_is_still_noticed(file):
    await fetch([file])
    before = file.path.stat()
    await asyncio.sleep(0.02)  # file times tick coarsely
    file.path.write_bytes(BODY[::-1])
    os.utime(file.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    await fetch([file])
    assert file.path.read_bytes() == BODY


async def test_a_cut_connection_resumes_where_it_stopped(hub, file):
    hub.faults += [("cut", 1000), ("cut", 2000)]
    await fetch([file])
    assert [start for _, start in hub.requests] == [None, "bytes=1000-", "bytes=3000-"]
    assert file.path.read_bytes() == BODY


async def test_a_failed_run_leaves_a_part_for_the_next(hub, file):
    hub.faults += [("cut", 1000), 503]
    with pytest.raises(DownloadError, match=r"cannot download http.*/weights: .*HTTP 503"):
        await fetch([file])
    assert not file.path.exists()
    await fetch([file])
    assert hub.requests[-1] == ("weights", "bytes=1000-")
    assert file.path.read_bytes() == BODY


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.parametrize(
    "part",
    [BODY[:1000], bytes(1000), BODY, bytes(len(BODY)), BODY + b"more"],
    ids=["good", "corrupt", "whole", "whole but corrupt", "too long"],
)
async def test_any_leftover_part_ends_in_the_right_file(hub, file, part, sized, ranges):
    hub.ranges = ranges
    leave_partial(file, part)
    await fetch([file if sized else replace(file, size=None)])
    assert file.path.read_bytes() == BODY


@pytest.mark.parametrize("damaged", [b"", BODY[:-1], b"x" + BODY[1:]], ids=["empty", "cut", "bit"])
async def test_a_damaged_file_is_replaced(file, damaged, caplog):
    file.path.parent.mkdir()
    file.path.write_bytes(damaged)
    await fetch([file])
    assert file.path.read_bytes() == BODY
    assert "is damaged" in caplog.text


async def test_a_file_that_keeps_arriving_wrong_is_never_used(hub, file):
    hub.files["weights"] = bytes(len(BODY))
    with pytest.raises(DownloadError, match="wrong checksum"):
        await fetch([file])
    assert not file.path.exists()


async def test_a_captive_portal_does_not_cost_what_was_downloaded(hub, file):
    leave_partial(file, BODY[:1000])
    hub.ranges = False
    hub.faults.append(b"<html>Please log in</html>")
    with pytest.raises(DownloadError, match="offers 26 bytes, not 300000"):
        await fetch([file])
    assert (file.path.parent / ".partial" / "weights").read_bytes() == BODY[:1000]


async def test_a_server_that_gets_no_further_is_given_up(hub, file):
    hub.faults += [("cut", 0)] * 5
    with pytest.raises(DownloadError, match="cannot download"):
        await fetch([file])
    assert len(hub.requests) == 1


async def test_too_little_space_is_said_before_anything_is_fetched(hub, file, tmp_path):
    too_big = replace(file, size=2 * shutil.disk_usage(tmp_path).total)
    with pytest.raises(DownloadError, match=r"MB free, but the download needs .* --data-dir"):
        await fetch([too_big])
    assert not hub.requests


async def test_a_folder_that_cannot_be_made_is_named(file):
    file.path.parent.write_text("a file is in the way")
    with pytest.raises(DownloadError, match=f"cannot store downloads in {file.path.parent}"):
        await fetch([file])


async def test_two_that_want_one_file_download_it_once(hub, file):
    await asyncio.gather(fetch([file]), fetch([file]))
    assert len(hub.requests) == 1
    assert file.path.read_bytes() == BODY


def test_a_git_checksum_is_the_blob_id(tmp_path):
    path = tmp_path / "hello"
    path.write_bytes(b"hello\n")
    assert RemoteFile("", path, "git:ce013625030ba8dba906f756967f9e9ca394464a").matches(path)
    assert not RemoteFile("", path, f"git:{hashlib.sha1(b'hello').hexdigest()}").matches(path)


def served_by(handler):
    app = web.Application()
    app.router.add_get("/{name:.+}", handler)
    return TestServer(app, host="127.0.0.1")


async def test_a_signed_redirect_is_followed_to_the_letter_and_with_the_range(file):
    signed = "/cdn?disposition=inline%3B+filename*%3DUTF-8%27%27weights&key=a%2Fb%7E"

    async def like_the_hub(request):
        if request.path == "/weights":
            return web.Response(status=302, headers={"Location": signed})
        if request.raw_path != signed:
            return web.Response(status=403)
        return web.Response(status=206, body=BODY[request.http_range])

    leave_partial(file, BODY[:1000])
    async with served_by(like_the_hub) as site:
        await fetch([replace(file, url=str(site.make_url("/weights")))])
    assert file.path.read_bytes() == BODY


async def test_a_mirror_may_compress_though_it_was_asked_not_to(file):
    async def compressing(_):
        return web.Response(body=gzip.compress(BODY), headers={"Content-Encoding": "gzip"})

    async with served_by(compressing) as site:
        await fetch([replace(file, url=str(site.make_url("/weights")))])
    assert file.path.read_bytes() == BODY


@pytest.mark.parametrize("scheme", ["http", "htp"])
async def test_a_mirrors_password_is_not_shown(hub, file, scheme):
    hub.faults.append(401)
    url = file.url.replace("http://", f"{scheme}://me:sesame@")
    with pytest.raises(DownloadError, match=r"\*\*\*@127.0.0.1:\d+/weights") as raised:
        await fetch([replace(file, url=url)])
    assert "sesame" not in "".join(traceback.format_exception(raised.value))


def pause(status, retry_after=None, **headers):
    return web.Response(
        status=status, headers=headers | ({"Retry-After": retry_after} if retry_after else {})
    )


async def test_a_short_pause_is_waited_out_and_the_download_resumes(hub, file):
    hub.faults += [("cut", 1000), pause(429, "1")]
    began_at = time.monotonic()
    await fetch([file])
    assert time.monotonic() - began_at >= 1
    assert [start for _, start in hub.requests] == [None, "bytes=1000-", "bytes=1000-"]
    assert file.path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("status", "retry_after"),
    [
        (429, None),
        (429, "soon"),
        (503, "120"),
        (403, "9" * 400),
        (429, "Sun, 06 Nov 1994 08:59:37 GMT"),
    ],
    ids=["no time", "nonsense", "seconds", "endless", "a date by the site's clock"],
)
async def test_during_a_long_pause_that_site_is_asked_for_nothing(hub, file, status, retry_after):
    hub.faults.append(pause(status, retry_after, Date="Sun, 06 Nov 1994 08:49:37 GMT"))
    other = replace(file, url=f"{hub.url}/other", path=file.path.with_name("other"))
    for each in (file, other, file):
        with pytest.raises(DownloadError, match=r"has asked for a pause until \d\d:\d\d"):
            await fetch([each])
    assert len(hub.requests) == 1
    async with FileServer() as mirror:
        mirror.files["weights"] = BODY
        await fetch([replace(file, url=f"{mirror.url}/weights")])
    assert file.path.read_bytes() == BODY


async def test_a_site_that_keeps_asking_for_pauses_is_left_alone(hub, file):
    hub.faults += [pause(429, "0") for _ in range(10)]
    with pytest.raises(DownloadError, match="keeps asking for a pause"):
        await fetch([file])
    assert len(hub.requests) == 3


async def test_at_leisure_a_failure_holds_no_other_file_up_and_is_tried_again(hub, file, caplog):
    hub.files["other"] = BODY
    other = replace(file, url=f"{hub.url}/other", path=file.path.with_name("other"))
    hub.faults += [500, None, 500]
    await fetch_at_leisure([[file], [other]], pause_s=0, retry_s=0)
    assert [name for name, _ in hub.requests] == ["weights", "other", "weights", "weights"]
    assert caplog.text.count("will be fetched later") == 1
    await fetch_at_leisure([[file], [other]], pause_s=1000, retry_s=1000)  # nothing to wait for
