"""`POST /models/{name}/outcomes` and `GET /models/{name}/monitor`, which both need a prediction log."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from logitserve.app.codecs.json_text import parse_json
from logitserve.app.codecs.media_types import choose_media_type, is_json
from logitserve.app.codecs.query import choose_option_formatter, is_page_request, parse_query
from logitserve.app.codecs.uploads import run_on_file
from logitserve.app.limits.capacity import LARGE_BODY_BYTES
from logitserve.app.middleware.authentication import check_log_access
from logitserve.app.observability.logs import logger
from logitserve.app.routes.monitor_process import MonitorJob, run_monitor_process
from logitserve.app.routes.pages import REPORT_HEADERS
from logitserve.app.service import get_service
from logitserve.exceptions import InputError, NotFoundError, ServiceUnavailableError, StorageError
from logitserve.monitoring.errors import RowsRejectedError
from logitserve.monitoring.options import MonitorOptions, OutcomeOptions, check_challenger
from logitserve.monitoring.outcomes import Match, Outcome, OutcomeCollector
from logitserve.monitoring.results import MonitorResult
from logitserve.protocol import OutcomeReceipt
from logitserve.tables.limits import Limits

if TYPE_CHECKING:
    from logitserve.app.observability.prediction_log import PredictionLog

_QUEUE_TIMEOUT_SECONDS = 30

router = APIRouter(tags=["monitoring"])


@router.post("/models/{name}/outcomes", summary="Store what really happened, by id")
async def store_outcomes(request: Request, name: str) -> OutcomeReceipt:
    """Another outcome for the same case replaces the first. The response comes after the commit."""
    _check_origin(request)
    service, options = get_service(request), parse_query(request.scope["query_string"], OutcomeOptions)
    log, loaded = _get_prediction_log(request), await service.find_model(request.scope, name, None)
    collector = OutcomeCollector(loaded.model, options.predicted_on)
    with _convert_storage_errors():
        await log.flush()  # An outcome must find the case that this worker has just predicted.
    body = await service.body_reader.read(request)
    # Parsed outcomes take many times the body's size, so a request waits for its turn before it parses.
    async with _acquire_lock(log.outcomes_lock):
        if is_json(request, body):
            limits = Limits(service.settings.max_rows, service.settings.max_batch_bytes)
            await service.executor.run(
                request,
                lambda: collector.add_json(parse_json(service.body_reader.prepare_json(body)), limits),
                is_large=len(body) > LARGE_BODY_BYTES,
            )
        else:
            await run_on_file(request, loaded, options, body, partial(collector.add_file, body))
        matches = await _commit_outcomes(log, name, collector.outcomes)
    ambiguous_count = matches.count("ambiguous")
    return OutcomeReceipt(
        stored=len(matches) - ambiguous_count,
        unmatched=matches.count("unmatched"),
        failed=collector.failed_count + ambiguous_count,
        errors=[error.render(choose_option_formatter(request)) for error in collector.list_errors(matches)],
    )


@router.get("/models/{name}/monitor", summary="Check a model on its logged predictions", response_model=MonitorResult)
async def monitor_model(request: Request, name: str) -> Response:
    """Drift, and metrics with and without outcomes, in total and over time. No aggregate covers under 10 rows."""
    service, options = get_service(request), parse_query(request.scope["query_string"], MonitorOptions)
    log, loaded = _get_prediction_log(request), await service.find_model(request.scope, name, options.version)
    if options.against is not None:
        check_challenger(loaded.model, (await service.find_model(request.scope, name, options.against)).model)
    media_type = choose_media_type(request.headers.get("accept", ""), ("application/json", "text/html"))
    job = MonitorJob(
        directories=service.registry.store.directories,
        name=name,
        prediction_log=log.location,
        options=options.model_copy(update={"version": loaded.version}),
        is_html=media_type == "text/html",
        is_for_page=is_page_request(request.scope),
    )
    async with _acquire_lock(log.monitor_lock):
        if await request.is_disconnected():
            raise ClientDisconnect
        return Response(await run_monitor_process(job), media_type=media_type, headers=REPORT_HEADERS)


async def _commit_outcomes(log: PredictionLog, name: str, outcomes: list[Outcome]) -> list[Match]:
    from logitserve.monitoring import outcome_storage  # It imports SQLAlchemy.

    with _convert_storage_errors():
        # Not in the executor: a database that hangs must not hold the threads that predictions use.
        return await asyncio.to_thread(outcome_storage.store_outcomes, log.database, name, outcomes)


@contextmanager
def _convert_storage_errors() -> Iterator[None]:
    """The reason names the database, so only the process log gets it."""
    try:
        yield
    except StorageError as error:
        logger.error("Outcomes cannot be stored", extra={"reason": str(error)})
        if isinstance(error, RowsRejectedError):
            raise InputError("A constraint or trigger of the database rejects an outcome, so none is stored.") from None
        raise ServiceUnavailableError("The prediction log cannot be written. Send the outcomes again.") from None


def _get_prediction_log(request: Request) -> PredictionLog:
    """Raise unless the service has a log and the caller may use it."""
    service = get_service(request)
    if (log := service.prediction_log) is None:
        raise NotFoundError(
            "This service keeps no prediction log. Start it with --prediction-log PATH_OR_URL, "
            "or set LOGITSERVE_PREDICTION_LOG."
        )
    check_log_access(request.scope, service.settings)
    return log


def _check_origin(request: Request) -> None:
    """A browser lets any page post text to any host. It says where the page is from, and other clients say nothing."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        is_allowed = site in ("same-origin", "none")
    else:
        is_allowed = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_allowed:
        raise HTTPException(403, "A page from another origin cannot post outcomes.")


@asynccontextmanager
async def _acquire_lock(lock: asyncio.Lock) -> AsyncIterator[None]:
    try:
        await asyncio.wait_for(lock.acquire(), _QUEUE_TIMEOUT_SECONDS)
    except TimeoutError:
        raise ServiceUnavailableError("Too many requests are waiting for the prediction log. Retry later.") from None
    try:
        yield
    finally:
        lock.release()
