"""Downloads that resume, check themselves, and repair a damaged copy."""

import asyncio
import logging
import math
import re
import shutil
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
from filelock import AsyncFileLock, Timeout

from wyoming_vibevoice.errors import DownloadError, explain
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.settings import masked
from wyoming_vibevoice.settings.ownership import ensure_file, make_folder, new_file

_LOGGER = logging.getLogger(__name__)

MAX_RESUMES = 50  # of one file in one go, and only while each gets further
SPARE_DISK_BYTES = 200_000_000  # Home Assistant shares the disk
# A site may ask for a pause. A short one is waited out; in a longer one, downloads fail at once.
MAX_WAIT_S = 10
MAX_PAUSES = 3  # for one file in one go
USUAL_PAUSE_S = 60  # after a 429 that names no time
MAX_PAUSE_S = 3600
_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=60)
_WRITE_BYTES = 1 << 20
_URL = re.compile(r"\w+://\S+")

# Told how far a file is, in words and as a share if that is known. At the start, the words are "".
OnProgress = Callable[[str, float | None], None]

_paused_until: dict[str, float] = {}  # for each site, whichever file it was asked for


async def fetch(
    files: Sequence[RemoteFile], report: OnProgress = lambda *_: None, log_every_s: float = 5.0
) -> None:
    """Make sure that each file is in place and right. Uses the network only if one is not."""
    try:
        missing = await asyncio.to_thread(lambda: [f for f in files if not f.is_in_place()])
        if not missing:
            return
        await asyncio.to_thread(_make_room, missing)
        report("", None)
        async with aiohttp.ClientSession(
            timeout=_TIMEOUT,
            trust_env=True,
            read_bufsize=_WRITE_BYTES,
            requote_redirect_url=False,  # the hub's are signed, so `%27` must not become `'`
        ) as session:
            for file in missing:
                async with _alone_with(file):
                    if not await asyncio.to_thread(file.is_in_place):
                        await _Download(session, file, report, log_every_s).run()
    except OSError as error:
        raise DownloadError(f"cannot store downloads in {files[0].path.parent}: {error}") from error


async def fetch_at_leisure(
    voices: Iterable[Sequence[RemoteFile]], pause_s: float, retry_s: float
) -> None:
    """Of files that nobody waits for. It ends once all are in place, and warns of one failure."""
    waiting, warned = deque(voices), False
    while waiting:
        files = waiting.popleft()
        try:
            if not await asyncio.to_thread(all, (file.path.exists() for file in files)):
                await asyncio.sleep(pause_s)
            await fetch(files)
        except (DownloadError, OSError) as error:
            level, warned = logging.DEBUG if warned else logging.WARNING, True
            _LOGGER.log(level, "A voice is missing, and will be fetched later: %s", error)
            waiting.append(files)
            await asyncio.sleep(retry_s)


def missing_files(files: Sequence[RemoteFile]) -> list[RemoteFile]:
    """Those that are absent or damaged. Reads them all, and writes nothing."""
    return [file for file in files if not file.matches(file.path)]


def space_needed(missing: Sequence[RemoteFile]) -> int:
    return SPARE_DISK_BYTES + sum(file.max_size - _size(_partial(file)) for file in missing)


@asynccontextmanager
async def _alone_with(file: RemoteFile) -> AsyncIterator[None]:
    """Another process, such as `say` beside a server, may be after the same file."""
    path = _partial(file).with_name(f"{file.path.name}.lock")
    await asyncio.to_thread(ensure_file, path)
    lock = AsyncFileLock(path)
    try:
        await lock.acquire(timeout=1)
    except Timeout:
        _LOGGER.info("Waiting for another download of %s", file.path.name)
        await lock.acquire()
    try:
        yield
    finally:
        await lock.release()


def _partial(file: RemoteFile) -> Path:
    return file.path.parent / ".partial" / file.path.name


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _make_room(files: Sequence[RemoteFile]) -> None:
    for file in files:
        make_folder(_partial(file).parent)
        if file.path.exists() and not file.matches(file.path):
            _LOGGER.warning("%s is damaged; downloading it again", file.path)
            file.path.unlink(missing_ok=True)
    folder = files[0].path.parent
    needed = space_needed(files)
    if (free := shutil.disk_usage(folder).free) < needed:
        raise DownloadError(
            f"{folder} has {free / 1e6:,.0f} MB free, but the download needs "
            f"{needed / 1e6:,.0f} MB; free some space or choose another --data-dir"
        )


def _pause_asked_s(response: aiohttp.ClientResponse) -> float | None:
    """`Retry-After` has seconds or a date. A date counts from the site's clock, not from ours."""
    asked = response.headers.get("Retry-After", "").strip()
    if asked.isascii() and asked.isdigit():
        return float(asked)
    if until := _date(asked):
        now = _date(response.headers.get("Date", "")) or datetime.now(UTC)
        return (until - now).total_seconds()
    return USUAL_PAUSE_S if response.status == HTTPStatus.TOO_MANY_REQUESTS else None


def _date(header: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return date.replace(tzinfo=date.tzinfo or UTC)
    return None


class _Download:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        file: RemoteFile,
        report: OnProgress,
        log_every_s: float,
    ) -> None:
        self._session = session
        self._file = file
        self._report, self._log_every_s = report, log_every_s
        self._partial = _partial(file)
        self._site = urlsplit(file.url).netloc
        self._have = 0
        self._logged_at = time.monotonic()

    async def run(self) -> None:
        # The first try may build on a bad part from an earlier run; the second starts clean.
        for _ in range(2):
            await self._complete_partial()
            if await asyncio.to_thread(self._file.matches, self._partial):
                await asyncio.to_thread(self._partial.replace, self._file.path)
                await asyncio.to_thread(self._file.record_as_checked)
                _LOGGER.info("Downloaded %s", self._file.path.name)
                return
            await asyncio.to_thread(self._partial.unlink, missing_ok=True)
        raise self._failure("it arrived twice with the wrong checksum")

    async def _complete_partial(self) -> None:
        self._have = await asyncio.to_thread(_size, self._partial)
        for resumes_left in reversed(range(MAX_RESUMES)):
            had = self._have
            if had >= self._file.max_size:
                return
            try:
                await self._request_rest()
                return
            except (aiohttp.ClientError, TimeoutError) as error:
                if self._have <= had or not resumes_left:
                    raise self._failure(explain(error)) from None  # it may quote the URL
                _LOGGER.debug("Resuming %s after: %s", self._file.path.name, explain(error))

    async def _ask(self) -> aiohttp.ClientResponse:
        headers = {"Accept-Encoding": "identity"}
        if self._have:
            headers["Range"] = f"bytes={self._have}-"
        for _ in range(MAX_PAUSES):
            await self._wait_out_pause()
            response = await self._session.get(self._file.url, headers=headers)
            if response.ok or (pause_s := _pause_asked_s(response)) is None:
                return response
            response.close()
            until = time.monotonic() + min(pause_s, MAX_PAUSE_S)
            _paused_until[self._site] = max(until, _paused_until.get(self._site, until))
        raise self._failure(f"the server keeps asking for a pause (HTTP {response.status})")

    async def _wait_out_pause(self) -> None:
        while (left_s := _paused_until.get(self._site, -math.inf) - time.monotonic()) > 0:
            if left_s > MAX_WAIT_S:
                # A time of day, so that every failure of one pause has the same words.
                until = time.strftime("%H:%M", time.localtime(time.time() + left_s + 59))
                raise self._failure(f"the server has asked for a pause until {until}")
            await asyncio.sleep(left_s)

    async def _request_rest(self) -> None:
        async with await self._ask() as response:
            if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and self._have:
                return
            if response.status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
                raise self._failure(f"the server answered HTTP {response.status}")
            start = self._have if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            compressed = response.headers.get("Content-Encoding", "identity").lower() != "identity"
            length, size = None if compressed else response.content_length, self._file.size
            # Checked before writing, so that a captive portal's page cannot replace gigabytes.
            if length is not None and size is not None and start + length != size:
                raise self._failure(f"the server offers {start + length} bytes, not {size}")
            await self._store(response.content, start)
        if size is not None and self._have < size:
            raise aiohttp.ClientPayloadError("the connection closed early")

    async def _store(self, body: aiohttp.StreamReader, start: int) -> None:
        with await asyncio.to_thread(
            lambda: self._partial.open("ab") if start else new_file(self._partial)
        ) as out:
            self._have = start
            async for block in body.iter_chunked(_WRITE_BYTES):
                if self._have + len(block) > self._file.max_size:
                    raise self._failure(f"it is larger than {self._file.max_size} bytes")
                self._have += await asyncio.to_thread(out.write, block)
                self._show_progress()

    def _show_progress(self) -> None:
        total = f" of {self._file.size / 1e6:,.1f}" if self._file.size else ""
        progress = f"{self._file.path.name}: {self._have / 1e6:,.1f}{total} MB"
        self._report(progress, self._have / self._file.size if self._file.size else None)
        if time.monotonic() - self._logged_at >= self._log_every_s:
            self._logged_at = time.monotonic()
            _LOGGER.info("Downloading %s", progress)

    def _failure(self, cause: str) -> DownloadError:
        """Clients read it, and a mirror's address may hold a password."""
        cause = _URL.sub(lambda url: masked(url[0]), cause)
        return DownloadError(f"cannot download {masked(self._file.url)}: {cause}")
