"""Who may ask, by address, Host, Origin and token, and the headers that hold browsers to it."""

import re
from typing import NoReturn, cast
from urllib.parse import urlsplit

from aiohttp import HttpVersion10, web
from aiohttp.typedefs import Handler

from wyoming_vibevoice.engines.remote.endpoint import INSTANCE_HEADER
from wyoming_vibevoice.server import reloaded, reset_connection
from wyoming_vibevoice.server.http.connection import check_headers
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.errors import Refusal
from wyoming_vibevoice.settings import Settings, is_loopback
from wyoming_vibevoice.settings.access import Allowed, admits, origin
from wyoming_vibevoice.tasks import first_of

_PROXY_HEADER = re.compile(
    r"(?i)via|(x-(original-)?)?forwarded(-.*)?|.*(real|client|connecting)-ip"
)
_USUAL_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",  # an <audio> on another site sends no Origin
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'self'",
    "Vary": "Origin",
}
_PREFLIGHT_S = 600
# Open WebUI asks for these without its key.
_OPEN_LISTS = ("/v1/audio/voices", "/v1/audio/models", "/v1/models")


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    check_headers(request)
    if request.method == "OPTIONS" and _is_allowed_origin(request) and not is_ingress(request):
        _check_site(request)
        return _preflight(request)  # browsers send no token with it
    _check(request)
    if is_public(path := _path(request)) or path == "/stream":  # a socket can be told why it ends
        return await handler(request)
    try:
        return cast(
            web.StreamResponse, await first_of(handler(request), fail_when_revoked(request))
        )
    except Refusal:
        if request.writer.output_size and request.transport:
            reset_connection(request.transport)
        raise


async def fail_when_revoked(request: web.Request) -> NoReturn:
    """Raises the refusal as soon as the settings no longer admit a request that is under way."""
    while True:
        _check(request)
        await reloaded(request.app[CONTEXT].service)


def is_public(path: str) -> bool:
    return path in ("/", "/health") or path.startswith("/static/")


def is_ingress(request: web.Request) -> bool:
    peer = _settings(request).ingress
    return bool(peer and request.remote and admits(Allowed([peer]), request.remote))


def may_see_details(request: web.Request) -> bool:
    """Of a public route: it has the token, or comes from this machine itself."""
    local = is_loopback(request.remote or "") and _names_loopback(request)
    direct = local and not _is_proxied(request)
    return is_ingress(request) or direct or _has_token(request)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Called as a response begins, so that streamed ones get them too."""
    for name, value in _USUAL_HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers[INSTANCE_HEADER] = request.app[CONTEXT].service.pool.instance
    if _is_allowed_origin(request):
        response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
        response.headers["Access-Control-Expose-Headers"] = "*"


def _check(request: web.Request) -> None:
    settings = _settings(request)
    if is_ingress(request):
        # No header counts. Host and Origin are passed on from the browser, so the first is any of
        # Home Assistant's names, and a proxy in front of that may have made the two differ.
        return
    _check_site(request)
    if is_public(_path(request)):
        return
    may_omit = _path(request) in _OPEN_LISTS and "Authorization" not in request.headers
    if settings.token and not (may_omit or _has_token(request)):
        raise Refusal("unauthorized", "the token is missing or wrong")
    if not settings.token and _is_proxied(request):
        raise Refusal(
            "forbidden", "a request through a proxy needs a token, and --token is not set"
        )


def _check_site(request: web.Request) -> None:
    if _settings(request).ingress and not _settings(request).token:
        raise Refusal(
            "forbidden",
            "without a token, HTTP is open only to the address in --ingress; "
            "in the add-on, set the option token",
        )
    # A web page can reach loopback through the user's browser, but not hide its own name.
    if not _settings(request).token and not _names_loopback(request):
        raise Refusal(
            "forbidden",
            "without --token, the Host name must be localhost; use that, or set a token",
        )
    if "Origin" in request.headers and not (_is_own_page(request) or _is_allowed_origin(request)):
        raise Refusal(
            "forbidden",
            "another web site sent this; to allow it, add its Origin to --allow-origins",
        )


def _path(request: web.Request) -> str:
    """The route's own, as the request's may hold dot segments."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else request.path


def _is_proxied(request: web.Request) -> bool:
    # A bare `proxy_pass` of nginx adds no header. It asks in HTTP/1.0, and unlike the clients of
    # that version, for which it goes without saying, asks to close.
    closes = request.headers.get("Connection", "").lower() == "close"
    like_nginx = closes and request.version == HttpVersion10
    return like_nginx or any(map(_PROXY_HEADER.fullmatch, request.headers))


def _settings(request: web.Request) -> Settings:
    return request.app[CONTEXT].service.settings


def _names_loopback(request: web.Request) -> bool:
    try:
        return is_loopback(urlsplit(f"//{request.host}").hostname or "")
    except ValueError:
        return False


def _is_own_page(request: web.Request) -> bool:
    """Behind a proxy that ends TLS, the page is https, and the Host stays the same."""
    theirs = origin(request.headers["Origin"])
    own = (origin(f"{scheme}://{request.host}") for scheme in ("http", "https"))
    return theirs is not None and theirs in own


def _is_allowed_origin(request: web.Request) -> bool:
    return request.headers.get("Origin") in _settings(request).allow_origins


def _has_token(request: web.Request) -> bool:
    token = _settings(request).token
    scheme, _, in_header = request.headers.get("Authorization", "").partition(" ")
    offers = (in_header.strip() if scheme.lower() == "bearer" else "", request.query.get("token"))
    return bool(token and any(token.matches(offer) for offer in offers if offer))


def _preflight(request: web.Request) -> web.Response:
    # Whatever is asked for: OpenAI's clients send headers of their own.
    wanted = request.headers.get("Access-Control-Request-Headers", "")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
        "Access-Control-Allow-Headers": wanted if wanted.isascii() and wanted.isprintable() else "",
        "Access-Control-Max-Age": str(_PREFLIGHT_S),
    }
    return web.Response(status=204, headers=headers)
