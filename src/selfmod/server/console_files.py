"""The routes for the console's static files. They hold no data, so they need no token."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from selfmod.core.errors import NotFound

_FOLDER = Path(__file__).with_name("console")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{what} 'none'" for what in ("base-uri", "form-action", "frame-ancestors")),
    "require-trusted-types-for 'script'",  # So that no text can ever be assigned as markup.
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-DNS-Prefetch-Control": "off",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/console")
async def open_console() -> Response:
    return RedirectResponse("console/")


@router.get("/console/{path:path}")
async def get_console_file(path: str) -> Response:
    if found := _files().get(path or "index.html"):
        return Response(found[0], headers=_HEADERS, media_type=found[1])
    raise NotFound("The console has no such file.")


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """A request's path is only ever a key here, and never reaches the file system."""
    return {
        file.relative_to(_FOLDER).as_posix(): (file.read_bytes(), _TYPES[file.suffix])
        for file in _FOLDER.rglob("*")
        if file.suffix in _TYPES
    }
