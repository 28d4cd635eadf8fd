"""The files under `/static/`."""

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


def add_files(app: web.Application) -> None:
    """Only those listed here are served, so no request names a path. Reads the disk."""
    files = {p.relative_to(FOLDER).as_posix(): p for p in FOLDER.rglob("*") if p.suffix in _TYPES}

    async def serve(request: web.Request) -> web.StreamResponse:
        if not (path := files.get(request.match_info["name"])):
            raise web.HTTPNotFound
        headers = {"Content-Type": _TYPES[path.suffix], "Cache-Control": "no-cache"}
        return web.FileResponse(path, headers=headers)

    app.router.add_get("/static/{name:.+}", serve)
