"""What one worker's routes share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import Scope

from logitserve.app.inference import Inference, Observer
from logitserve.app.limits.body_reader import BodyReader
from logitserve.app.limits.capacity import Capacity
from logitserve.app.limits.executor import Executor
from logitserve.app.limits.micro_batcher import MicroBatcher
from logitserve.app.limits.time_slice import TimeSlice
from logitserve.app.observability.logs import describe_exception, logger
from logitserve.app.observability.metrics import Metrics
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.registry.model_registry import Registry
from logitserve.app.scope import SERVICE_KEY
from logitserve.app.settings import Settings
from logitserve.store.versions import Store

if TYPE_CHECKING:
    from logitserve.app.observability.prediction_log import PredictionLog

# Polling needs no file events, which network and container mounts often do not send.
_POLL_SECONDS = 0.5


class Service:
    def __init__(self, settings: Settings, shared_directory: Path | None = None) -> None:
        """`shared_directory` is common to all workers, where there are several."""
        self.settings = settings
        self.registry = Registry(Store.from_directory(settings.models), shared_directory)
        if shared_directory is None:
            self.registry.load_all()
        else:
            self.registry.load_shared()
        self.metrics = Metrics(self.registry)
        self.observers: list[Observer] = []
        self.prediction_log: PredictionLog | None = None
        if settings.prediction_log:
            from logitserve.app.observability import prediction_log  # It imports SQLAlchemy.

            self.prediction_log = prediction_log.PredictionLog(settings, self.metrics.registry)
            self.observers.append(self.prediction_log.record)
        self.capacity = Capacity(settings)
        time_slice = TimeSlice()
        self.body_reader = BodyReader(settings, self.capacity, time_slice)
        self.executor = Executor(self.capacity, time_slice)
        self.batcher = MicroBatcher()
        self.is_draining = False
        self._maintenance: asyncio.Task[None] | None = None

    async def find_model(self, scope: Scope, name: str, version: str | None) -> LoadedModel:
        """The version that serves this request from start to end, whatever is promoted meanwhile."""
        loaded = self.registry.served.get(name)
        if loaded is None or (version is not None and version != loaded.version):
            loaded = await self.registry.load_pinned(name, version)
        scope["model"] = name  # for metrics and logs, now that it is known to name a model
        return loaded

    def record_inferences(self, inferences: Sequence[Inference]) -> None:
        """Call it once for each request, on the event loop, just before the response is sent."""
        for observe in self.observers:
            observe(inferences)
        self.metrics.count_inferences(inferences)

    def start_maintenance(self) -> None:
        """Each request calls this too, because the lifespan of a mounted app never runs."""
        if self._maintenance is None or self._maintenance.done():
            self._maintenance = asyncio.create_task(self._run_maintenance(), context=Context())

    async def close(self) -> None:
        if self._maintenance is not None:
            self._maintenance.cancel()
        if self.prediction_log:
            await asyncio.to_thread(self.prediction_log.close)
        await self.metrics.flush()

    async def _run_maintenance(self) -> None:
        """Loading a version can take seconds, which must not delay the other jobs."""
        await asyncio.gather(_repeat_job(self._refresh_models), _repeat_job(self._run_housekeeping))

    async def _refresh_models(self) -> None:
        await asyncio.to_thread(self.registry.refresh)

    async def _run_housekeeping(self) -> None:
        self.body_reader.cancel_late_requests()
        await self.metrics.flush()


async def _repeat_job(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except Exception as error:
            logger.error("Maintenance failed, and will be retried", extra=describe_exception(error))
        await asyncio.sleep(_POLL_SECONDS)


def get_service(request: Request) -> Service:
    service: Service = request.scope[SERVICE_KEY]
    return service
