"""The phrase book, a phrase's takes, and the cache."""

import asyncio
import logging
from dataclasses import asdict

import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.audio import SAMPLE_RATE, to_pcm
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.audio.wav import wav_header
from wyoming_vibevoice.errors import RemoteError, SpeechError
from wyoming_vibevoice.server.http.api.voices import VOICE, named_voice
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.errors import Refusal
from wyoming_vibevoice.server.http.routes import Route, Values, text_up_to
from wyoming_vibevoice.settings.checks import Between, switch
from wyoming_vibevoice.speech.phrases.breaks import as_heard, prepared, without_breaks
from wyoming_vibevoice.speech.phrases.takes import Takes
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.store.book import MAX_CHARACTERS, Phrase
from wyoming_vibevoice.store.cache import TakeCache
from wyoming_vibevoice.tasks import first_of

_LOGGER = logging.getLogger(__name__)


def cache_facts(cache: TakeCache) -> Values:
    """Reads the disk."""
    takes, size = cache.size()
    return {"takes": takes, "bytes": size, "max_bytes": cache.max_bytes}


def _service(request: web.Request) -> SpeechService:
    return request.app[CONTEXT].service


async def _takes_of(request: web.Request, values: Values) -> Takes:
    service = _service(request)
    return await Takes.of(service, values["text"], await named_voice(service, values.get("voice")))


async def _book_key(request: web.Request, values: Values) -> tuple[str, str]:
    """Its voice need not exist any more."""
    name = _service(request).settings.real_voice(values.get("voice"))
    return values["text"], name or (await named_voice(_service(request), None)).name


async def _list(request: web.Request, _: Values) -> web.Response:
    stored, voices = _service(request).phrases, await _service(request).resolver.voices()

    def read() -> Values:
        pins = stored.pins.of_voices({voice.name: voice.languages[0] for voice in voices})
        outdated = {pin.phrase for pin in pins if pin.outdated}
        phrases = [_entry(phrase, phrase in outdated) for phrase in stored.book.phrases()]
        return {"phrases": phrases, "cache": cache_facts(stored.cache)}

    return web.json_response(await asyncio.to_thread(read))


def _entry(phrase: Phrase, outdated: bool) -> Values:
    spoken = phrase.spoken and without_breaks(phrase.spoken)
    return _with_seed_as_text(asdict(phrase)) | {"spoken": spoken, "outdated": outdated}


def _with_seed_as_text(values: Values) -> Values:
    """JavaScript's numbers would round it."""
    return values | {"seed": None if values["seed"] is None else str(values["seed"])}


async def _add(request: web.Request, values: Values) -> web.Response:
    takes = await _takes_of(request, values)
    await asyncio.to_thread(_service(request).phrases.book.add, values["text"], takes.voice.name)
    return await _list(request, {})


async def _remove(request: web.Request, values: Values) -> web.Response:
    book = _service(request).phrases.book
    text, voice = await _book_key(request, values)
    if not await asyncio.to_thread(book.remove, text, voice, values.get("revision")):
        raise Refusal("not-found", "there is no phrase with that text and voice")
    return await _list(request, {})


async def _pin(request: web.Request, values: Values) -> web.Response:
    await (await _with_take(request, values)).pin(values["take"], values.get("revision"))
    return await _list(request, {})


async def _unpin(request: web.Request, values: Values) -> web.Response:
    book = _service(request).phrases.book
    text, voice = await _book_key(request, values)
    if not await asyncio.to_thread(book.unpin, text, voice, values.get("revision")):
        raise Refusal("not-found", "no take is pinned for that text and voice")
    return await _list(request, {})


async def _clear_cache(request: web.Request, _: Values) -> web.Response:
    cache = _service(request).phrases.cache
    await asyncio.to_thread(cache.clear)
    if link := request.app[CONTEXT].home_assistant:
        link.outdate()
    return await _list(request, {})


async def _list_takes(request: web.Request, values: Values) -> web.Response:
    takes = await _takes_of(request, values)
    await takes.gather()
    return web.json_response(await _described(takes))


async def _described(takes: Takes) -> Values:
    listed, pinned = await takes.listed(), None
    plays = "first" if listed and takes.play_unpinned else "other"
    if found := await takes.match():
        seconds, take = (
            len(found.recording.samples) / SAMPLE_RATE,
            await takes.copy_of(found.recording),
        )
        plays, pinned = "pinned", {"seconds": seconds, "text": found.pin.phrase.text, "take": take}
    return {
        "voice": takes.voice.name,
        "spoken": takes.phrase,
        "breaks": len(takes.stretches) - 1,
        "plays": plays,
        "pinned": pinned,
        "takes": [_with_seed_as_text(asdict(take)) for take in listed],
        "replaced_next": await takes.replaced_next(),
    }


async def _make_take(request: web.Request, values: Values) -> web.Response:
    takes = await _takes_of(request, values)
    with _service(request).busy():  # holds off prerendering, and a shutdown within its grace
        if (take := await first_of(takes.make(), request.app[CONTEXT].fail_when_closing())) is None:
            raise SpeechError("the cache did not keep the take")
        try:
            await first_of(takes.check(), request.app[CONTEXT].closing.wait())
        except RemoteError as error:
            _LOGGER.warning("A take was not checked: %s", error)
    return web.json_response(await _described(takes) | {"made": take})


async def _with_take(request: web.Request, values: Values) -> Takes:
    takes = await _takes_of(request, values)
    if all(take.id != values["take"] for take in await takes.listed()):
        raise Refusal("not-found", "take is not one that this text and voice have")
    return takes


async def _audio(request: web.Request, values: Values) -> web.Response:
    service, (recording, recorded_as) = _service(request), await _recording(request, values)
    samples, rate = recording.samples, SAMPLE_RATE
    if values.get("as_reply"):
        candidates = await service.resolver.resolve(
            service.settings.real_voice(values.get("voice"))
        )
        sound = service.settings.sound
        preparer = await service.preparer(candidates.language)
        pieces = await asyncio.to_thread(prepared, values["text"], preparer)
        samples = await asyncio.to_thread(as_heard, recording, pieces, recorded_as, sound)
        rate = sound.sample_rate
    pcm = await asyncio.to_thread(to_pcm, samples)
    return web.Response(body=wav_header(len(pcm), sample_rate=rate) + pcm, content_type="audio/wav")


async def _recording(request: web.Request, values: Values) -> tuple[Recording, str | None]:
    """With the wording that a pin was made from."""
    if "take" in values:
        return await (await _with_take(request, values)).recording(values["take"]), None
    book, key = _service(request).phrases.book, await _book_key(request, values)
    if own := await asyncio.to_thread(book.pinned, *key):
        phrase = await asyncio.to_thread(book.phrase, *key)
        return own, phrase.spoken if phrase else None
    # A pin also counts for other spellings that are spoken alike.
    if found := await (await _takes_of(request, values)).match():
        return found.recording, found.pin.phrase.spoken
    raise Refusal("not-found", "no take is pinned for that text and voice")


_PHRASE = vol.Schema(
    {vol.Required("text", description="as it is written"): text_up_to(MAX_CHARACTERS), **VOICE}
)
_TAKE = Between(int, 0, 2**53)
_SHOWN = _PHRASE.extend(
    {vol.Optional("revision", description="refuse unless the phrase still has it"): text_up_to(64)}
)
_PIN = _SHOWN.extend({vol.Required("take", description="its id"): _TAKE})
_AUDIO = _PHRASE.extend(
    {
        vol.Optional("take", description="its id; else the pinned one"): _TAKE,
        vol.Optional("as_reply", description="with its breaks, and the sound settings"): switch,
    }
)
ROUTES = [
    Route("GET", "/api/phrases", "Your phrases, and the size of the cache", _list),
    Route("POST", "/api/phrases", "Add a phrase", _add, body=_PHRASE),
    Route("DELETE", "/api/phrases", "Remove a phrase and its pin", _remove, query=_SHOWN),
    Route("GET", "/api/phrases/takes", "A phrase's takes, best first", _list_takes, query=_PHRASE),
    Route("POST", "/api/phrases/takes", "Make another take", _make_take, body=_PHRASE),
    Route("GET", "/api/phrases/audio", "A take", _audio, query=_AUDIO, produces=("audio/wav",)),
    Route("PUT", "/api/phrases/pin", "Pin a take", _pin, body=_PIN),
    Route("DELETE", "/api/phrases/pin", "Unpin a phrase's take", _unpin, query=_SHOWN),
    Route("DELETE", "/api/cache", "Clear the cache; pinned takes stay", _clear_cache),
]
