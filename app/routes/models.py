"""`/models`: the served models, their details and their cards."""

import threading
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse

from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.routes.pages import REPORT_HEADERS
from logitserve.app.service import get_service
from logitserve.exceptions import NotFoundError
from logitserve.model.coefficients import compute_coefficients
from logitserve.model.effects import compute_effects
from logitserve.model.examples import complete_example
from logitserve.protocol import ModelDetails, ModelList, ModelSummary
from logitserve.store.compatibility import beats_baseline

_details_cache = WeakKeyDictionary[LoadedModel, ModelDetails]()
_details_lock = threading.Lock()

router = APIRouter(tags=["models"])


async def _find_model(
    request: Request, name: str, version: Annotated[str | None, Query(description="Default: the served one.")] = None
) -> LoadedModel:
    return await get_service(request).find_model(request.scope, name, version)


RequestedModel = Annotated[LoadedModel, Depends(_find_model)]


@router.get("/models", summary="List the served models")
async def list_models(request: Request) -> ModelList:
    service = get_service(request)
    return ModelList(
        models=[ModelSummary(**_collect_fields(loaded)) for loaded in service.registry.served.values()],
        has_prediction_log=service.prediction_log is not None,
    )


@router.get("/models/{name}", summary="Describe a model")
def describe_model(request: Request, loaded: RequestedModel) -> ModelDetails:
    return _get_details(loaded).model_copy(
        update={"versions": list(get_service(request).registry.list_versions(loaded))}
    )


@router.get("/models/{name}/report", summary="Read a model's card", response_class=HTMLResponse)
def read_card(loaded: RequestedModel) -> HTMLResponse:
    try:
        card = (loaded.directory / "report.html").read_bytes()
    except OSError:
        raise NotFoundError(f"Version {loaded.version} of {loaded.model.name} has no report.html.") from None
    return HTMLResponse(card, headers=REPORT_HEADERS)


def _collect_fields(loaded: LoadedModel) -> dict[str, Any]:
    model = loaded.model
    verdict = beats_baseline(model) if model.metrics else None
    return dict(model) | {
        "version": loaded.version,
        "positive": model.positive,
        "adverse": model.adverse_class,
        "has_reasons": model.has_reasons,
        "beats_baseline": verdict,
        "example": complete_example(model),
        "derived": model.encoding.derived,
    }


def _get_details(loaded: LoadedModel) -> ModelDetails:
    """Computed once for a version, and for one at a time, because it unpacks the covariance matrix."""
    with _details_lock:
        if loaded not in _details_cache:
            coefficients, effects = compute_coefficients(loaded.model), compute_effects(loaded.model)
            fields = _collect_fields(loaded)
            _details_cache[loaded] = ModelDetails(**fields, versions=[], coefficients=coefficients, effects=effects)
        return _details_cache[loaded]
