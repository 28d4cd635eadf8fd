"""Who may ask, by address, Host, Origin and token, and the headers that hold browsers to it."""

from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_vibevoice.server.http.connection import check_headers
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.failures import Refusal
from wyoming_vibevoice.settings import Settings, is_loopback
from wyoming_vibevoice.settings.access import Allowed, admits, origin

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
_USUAL_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",  # an <audio> on another site sends no Origin
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'self'",
    "Vary": "Origin",
}
_PREFLIGHT_S = 600


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    check_headers(request)
    settings = _settings(request)
    if settings.ingress:
        if not (request.remote and admits(Allowed([settings.ingress]), request.remote)):
            raise Refusal("forbidden", "HTTP is open only to the address in --ingress")
        # No header counts. Host and Origin are passed on from the browser, so the first is any of
        # Home Assistant's names, and a proxy in front of that may have made the two differ.
        return await handler(request)
    # A web page can reach loopback through the user's browser, but not hide its own name.
    if not settings.token and not _names_loopback(request):
        raise Refusal("forbidden", "without --token, the Host header must name a loopback address")
    if "Origin" in request.headers and not (_is_own_page(request) or _is_invited(request)):
        raise Refusal("forbidden", "requests from an Origin not in --allow-origins are refused")
    if request.method == "OPTIONS" and _is_invited(request):
        return _preflight(request)  # browsers send no token with it
    # The route's own path, as the request's may hold dot segments.
    resource = request.match_info.route.resource
    public = is_public(resource.canonical if resource else request.path)
    if settings.token and not public and not _has_token(request):
        raise Refusal("unauthorized", "the token is missing or wrong")
    return await handler(request)


def is_public(path: str) -> bool:
    return path in ("/", "/health") or path.startswith("/static/")


def may_see_details(request: web.Request) -> bool:
    """Of a public route: it has the token, or comes from this machine itself."""
    direct = not any(name in request.headers for name in _PROXY_HEADERS)
    local = direct and is_loopback(request.remote or "") and _names_loopback(request)
    settings = _settings(request)
    return not settings.token or bool(settings.ingress) or local or _has_token(request)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Called as a response begins, so that streamed ones get them too."""
    for name, value in _USUAL_HEADERS.items():
        response.headers.setdefault(name, value)
    if _is_invited(request):
        response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
        response.headers["Access-Control-Expose-Headers"] = "*"


def _settings(request: web.Request) -> Settings:
    return request.app[CONTEXT].speaker.settings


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


def _is_invited(request: web.Request) -> bool:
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
