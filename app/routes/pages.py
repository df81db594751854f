"""The page, the API docs and their files. Their links are relative, so they work under any path prefix."""

import asyncio
import re
import threading
from pathlib import Path
from weakref import WeakKeyDictionary

import orjson
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers
from starlette.types import Scope

from logitserve.app.codecs.responses import SerializedJSONResponse
from logitserve.app.openapi.document import build_document
from logitserve.app.routes.effects_process import get_effects_page
from logitserve.app.service import Service, get_service

_WEB_DIRECTORY = Path(__file__).parents[1] / "web"
_CARD_PATH = re.compile(r".*/models/[^/]+/report")
# Inline styles are for Swagger UI, and for a card that was fetched with a key.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
# A card or a report is one file, with inline styles and no script.
REPORT_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    )
}

_documents = WeakKeyDictionary[Service, tuple[object, bytes]]()  # the latest, with the versions that it describes
_document_lock = threading.Lock()

router = APIRouter(include_in_schema=False)


class _RevalidatedStaticFiles(StaticFiles):
    """Without Cache-Control, a browser could mix the modules of two releases."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


@router.get("/")
async def get_page() -> FileResponse:
    return FileResponse(_WEB_DIRECTORY / "index.html", headers=_HEADERS)


@router.get("/docs")
async def get_docs() -> FileResponse:
    return FileResponse(_WEB_DIRECTORY / "docs.html", headers=_HEADERS)


@router.get("/models/{name}/effects")
async def get_effects(request: Request, name: str, version: str | None = None) -> HTMLResponse:
    """The page's effects view. It is drawn from the artifact, so a version of any format has one."""
    loaded = await get_service(request).find_model(request.scope, name, version)
    return HTMLResponse(await get_effects_page(loaded), headers=REPORT_HEADERS)


@router.get("/models/{name}/versions")
async def list_versions(request: Request, name: str) -> SerializedJSONResponse:
    """The page's list of versions to compare with."""
    service = get_service(request)
    times = await asyncio.to_thread(service.registry.list_versions, await service.find_model(request.scope, name, None))
    return SerializedJSONResponse(orjson.dumps([{"version": key, "trained_at": time} for key, time in times.items()]))


@router.get("/openapi.json")
def get_openapi(request: Request) -> Response:
    service, root_path = get_service(request), request.scope.get("root_path", "")
    key = (root_path, *((name, loaded.version) for name, loaded in service.registry.served.items()))
    with _document_lock:
        cached_key, content = _documents.get(service, (None, b""))
        if key != cached_key:
            content = orjson.dumps(build_document(request.app.routes, service, root_path))
            _documents[service] = key, content
    return SerializedJSONResponse(content)


def mount_static(app: FastAPI) -> None:
    files = _RevalidatedStaticFiles(directory=_WEB_DIRECTORY / "static", packages=[("fastapi_offline", "static")])
    app.mount("/static", files)


def make_key_prompt_response(scope: Scope) -> Response | None:
    """The 401 for a browser that opens a model card: a page that prompts for the key. None for any other request."""
    is_navigation = scope["method"] == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
    if not (is_navigation and _CARD_PATH.fullmatch(scope["path"])):
        return None
    return HTMLResponse((_WEB_DIRECTORY / "card.html").read_bytes(), 401, _HEADERS | {"WWW-Authenticate": "Bearer"})
