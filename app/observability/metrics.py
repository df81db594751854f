"""Prometheus metrics. A request only appends to a list; `flush` adds the lists up, twice a second."""

import asyncio
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from logitserve.app.inference import Inference
from logitserve.app.observability.bulk_histogram import BulkHistogram, convert_histograms
from logitserve.app.observability.input_metrics import InputMetrics
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.registry.model_registry import Registry
from logitserve.model.predictor import Predictions

_DURATION_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_PROBABILITY_BOUNDS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_CELLS_PER_STEP = 1 << 15  # More would push each request's own arrays out of the processor's cache.
_OBJECT_CELLS = 100  # an allowance for the objects of one inference

# These series start at 0, because Prometheus's `increase` does not count the first value of a series.
_STATUSES = (200, 408, 413, 499, 500, 503)
_MODEL_STATUSES = [
    *product(["/predict/{name}"], [*_STATUSES, 422]),
    *product(["/predict/{name}/batch"], [*_STATUSES, 415, 422]),
    *product(["/v2/models/{name}/infer"], [*_STATUSES, 400]),
]
_OTHER_STATUSES = [*product(["other"], [400, 401, 404]), *product({route for route, _ in _MODEL_STATUSES}, [404, 409])]


class Metrics:
    """Use it from the event loop only."""

    def __init__(self, models: Registry) -> None:
        self._models = models
        self._initialized: set[tuple[str, str]] = set()
        self._durations: defaultdict[tuple[str, str, int], list[float]] = defaultdict(list)
        self._inferences: deque[Inference] = deque()
        self._flushing: asyncio.Task[None] | None = None
        self._pending_cells = 0
        self._scrape_lock = asyncio.Lock()
        self._inputs = InputMetrics(models)

        self._collected = CollectorRegistry()
        # For new metrics. With several workers it is None: each writes to files, which a collector adds up.
        self.registry: CollectorRegistry | None = self._collected
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self.registry = None
            MultiProcessCollector(self._collected)  # type: ignore[no-untyped-call]
        self._requests = self._create_counter("requests", "Requests.", "route", "model", "status")
        self._predictions = self._create_counter("predictions", "Rows predicted.", "model", "class")
        self._rejected_rows = self._create_counter("rejected_rows", "Invalid rows, alone or in a batch.", "model")
        self._warnings = self._create_counter("warnings", "Warnings given.", "model", "field", "type")
        self._duration = BulkHistogram(
            "logitserve_request_duration_seconds",
            "Time to respond.",
            ["route", "model"],
            _DURATION_BOUNDS,
            self.registry,
        )
        description = "Probability of the positive class or, with more than two, of the predicted one."
        self._probability = BulkHistogram(
            "logitserve_probability", description, ["model"], _PROBABILITY_BOUNDS, self.registry
        )
        for route, status in _OTHER_STATUSES:
            self._requests.labels(route, "", status)
        self._initialize_new_models()

    def count_request(self, route: str, model: str, status: int, duration: float) -> None:
        self._durations[route, model, status].append(duration)

    def count_inferences(self, inferences: Sequence[Inference]) -> None:
        self._inferences += inferences
        self._pending_cells += sum(map(_count_cells, inferences))
        if self._pending_cells > _CELLS_PER_STEP and (self._flushing is None or self._flushing.done()):
            self._flushing = asyncio.create_task(self._flush_inferences())

    async def flush(self) -> None:
        self._initialize_new_models()
        durations, self._durations = self._durations, defaultdict(list)
        for (route, model, status), seconds in durations.items():
            self._requests.labels(route, model, status).inc(len(seconds))
            self._duration.observe((route, model), np.array(seconds))
        await self._flush_inferences()

    async def scrape(self) -> bytes:
        """With hundreds of models this takes seconds, so it runs in a thread, one scrape at a time."""
        async with self._scrape_lock:
            await self.flush()
            return await asyncio.to_thread(generate_latest, self)

    def collect(self) -> Iterator[Metric]:
        """The gauges are computed at each scrape, so that a version that has gone leaves no series behind."""
        served, failures = self._models.served, self._models.failures
        info = GaugeMetricFamily("logitserve_model_info", "The served version.", labels=["model", "version"])
        for name, loaded in served.items():
            info.add_metric([name, loaded.version], 1)
        load_failed = GaugeMetricFamily(
            "logitserve_model_load_failed", "1 while the promoted version does not load.", labels=["model"]
        )
        for name in sorted({*served, *failures}):
            load_failed.add_metric([name], int(name in failures))
        yield from (info, load_failed)
        yield from self._inputs.collect()
        yield from convert_histograms(self._collected.collect(), [self._duration, self._probability])

    def _create_counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"logitserve_{name}", description, labels, registry=self.registry)

    def _initialize_new_models(self) -> None:
        for loaded in self._models.served.values():
            if (loaded.model.name, loaded.version) not in self._initialized:
                self._initialize_series(loaded)

    def _initialize_series(self, loaded: LoadedModel) -> None:
        name = loaded.model.name
        self._initialized.add((name, loaded.version))
        for route, status in _MODEL_STATUSES:
            self._requests.labels(route, name, status)
        for class_name in loaded.model.classes:
            self._predictions.labels(name, class_name)
        for warning in loaded.predictor.warnings:
            self._warnings.labels(name, warning["field"], warning["type"])
        self._rejected_rows.labels(name)
        self._probability.get_counters(name)

    async def _flush_inferences(self) -> None:
        """Those that are pending now, in steps between which requests are served."""
        remaining_cells = self._pending_cells
        while remaining_cells > 0 and self._inferences:
            by_model, step_cells = defaultdict(list), 0
            while self._inferences and step_cells < 2 * _CELLS_PER_STEP:
                by_model[self._inferences[0].loaded].append(inference := self._inferences.popleft())
                step_cells += _count_cells(inference)
            self._pending_cells, remaining_cells = self._pending_cells - step_cells, remaining_cells - step_cells
            for loaded, inferences in by_model.items():
                self._count_rows(loaded, inferences)
            await asyncio.sleep(0)

    def _count_rows(self, loaded: LoadedModel, inferences: list[Inference]) -> None:
        if rejected_count := sum(count for inference in inferences for count in inference.rejected_counts.values()):
            self._rejected_rows.labels(loaded.model.name).inc(rejected_count)
        if values := [inference.predictions.values for inference in inferences if inference.is_monitored]:
            self._inputs.add_values(loaded, np.concatenate(values))
        batches = [inference.predictions for inference in inferences]
        self._count_predictions(loaded, batches)
        self._count_warnings(loaded, [batch for batch in batches if batch.warning_mask is not None])

    def _count_predictions(self, loaded: LoadedModel, batches: list[Predictions]) -> None:
        model = loaded.model
        counts = np.bincount(np.concatenate([batch.predicted for batch in batches]), minlength=len(model.classes))
        for class_name, count in zip(model.classes, counts.tolist(), strict=True):
            self._predictions.labels(model.name, class_name).inc(count)
        probabilities = np.concatenate([batch.probabilities for batch in batches])
        observed = probabilities.max(axis=1) if model.positive is None else probabilities[:, 1]
        self._probability.observe((model.name,), observed)

    def _count_warnings(self, loaded: LoadedModel, batches: list[Predictions]) -> None:
        if not batches:
            return
        values, masks = zip(*((batch.values, batch.warning_mask) for batch in batches), strict=True)
        merged = replace(batches[0], values=np.concatenate(values), warning_mask=np.concatenate(masks))
        counts = np.bincount(merged.find_warnings()[1])
        for index in np.flatnonzero(counts).tolist():
            warning = loaded.predictor.warnings[index]
            self._warnings.labels(loaded.model.name, warning["field"], warning["type"]).inc(int(counts[index]))


def _count_cells(inference: Inference) -> int:
    return inference.predictions.values.size + inference.predictions.probabilities.size + _OBJECT_CELLS
