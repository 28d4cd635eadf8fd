"""The page at `/`, and the files under `/static/`."""

from pathlib import Path

from aiohttp import web

FOLDER = Path(__file__).with_name("static")
# Not the system's table, which may lack a type or have a wrong one; browsers then refuse a module.
_TYPES = {
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_PAGE = "index.html"
_PAGE_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "media-src blob:",  # a take is fetched first, since <audio> cannot send the token
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",  # ingress serves it from Home Assistant's own origin
    "require-trusted-types-for 'script'",  # with no policy, no string can become markup
    "trusted-types 'none'",
)


def add_files(app: web.Application, folder: Path = FOLDER) -> None:
    """Only those listed here are served, so no request names a path. Reads the disk."""
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.suffix in _TYPES}
    files.pop(_PAGE, None)  # it has its policy, and its links work, only at the root

    async def serve(request: web.Request) -> web.StreamResponse:
        if not (path := files.get(request.match_info["name"])):
            raise web.HTTPNotFound
        return _response(path)

    async def page(_: web.Request) -> web.StreamResponse:
        response = _response(folder / _PAGE)
        response.headers["Content-Security-Policy"] = "; ".join(_PAGE_POLICY)
        return response

    app.router.add_get("/", page)
    app.router.add_get("/static/{name:.+}", serve)


def _response(path: Path) -> web.FileResponse:
    headers = {"Content-Type": _TYPES[path.suffix], "Cache-Control": "no-cache"}
    return web.FileResponse(path, headers=headers)
