"""Each field's values counted in its training bins, so that Prometheus can alert on drift with no row stored.

The counts of a version are one array, and become series only at a scrape: every series exists from the start,
yet costs no memory in between, and a version that is no longer served leaves none behind.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.registry.model_registry import Registry
from logitserve.evaluation.drift import assign_bins, get_expected_shares, list_bin_labels, list_monitored_variables
from logitserve.model.artifact import Histogram
from logitserve.model.features import Feature, Floats, Integers

_LABEL_NAMES = ["model", "version", "field", "bin"]


class _VersionCounts(NamedTuple):
    version: str
    bounds: list[tuple[int, Floats]]  # the column and the bounds of each field
    cumulative_counts: Integers  # of the values up to each bound, field after field


class InputMetrics(Collector):
    def __init__(self, models: Registry) -> None:
        self._models = models
        self._counts: dict[str, _VersionCounts] = {}
        # With several workers, each maps its counts to a file in this directory, and a scrape adds the files up.
        directory = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._directory = Path(directory) if directory else None

    def add_values(self, loaded: LoadedModel, values: Floats) -> None:
        """Rows of a version other than the served one are not counted."""
        model, served = loaded.model, self._models.served.get(loaded.model.name)
        if served is None or served.version != loaded.version or not model.histograms:
            return
        counts = self._counts.get(model.name)
        if counts is None or counts.version != loaded.version:
            counts = self._counts[model.name] = self._allocate_counts(loaded)
        # Sorting is vectorised, and takes a fraction of the time of a binary search for each value.
        columns = loaded.predictor.encoder.derive(values).T.copy()
        columns.sort()
        added = np.concatenate([columns[index].searchsorted(bounds, "right") for index, bounds in counts.bounds])
        counts.cumulative_counts[:] += added

    def collect(self) -> Iterator[Metric]:
        observed = CounterMetricFamily("logitserve_input_values", "Predicted rows in each bin.", labels=_LABEL_NAMES)
        training = GaugeMetricFamily("logitserve_input_training_rows", "Training rows in each.", labels=_LABEL_NAMES)
        for name, loaded in self._models.served.items():
            cumulative_counts = chain(self._sum_workers(loaded), repeat(0))
            for _, feature, histogram in list_monitored_variables(loaded.model):
                bounds = _list_bounds(feature, histogram)
                interval_counts = np.diff(list(islice(cumulative_counts, len(bounds))), prepend=0)
                expected = get_expected_shares(histogram) * loaded.model.reference_row_count
                counts = np.bincount(assign_bins(feature, histogram, bounds), interval_counts, len(expected))
                for label, count, row_count in zip(list_bin_labels(feature, histogram), counts, expected, strict=True):
                    observed.add_metric([name, loaded.version, feature.name, label], count)
                    training.add_metric([name, loaded.version, feature.name, label], round(row_count, 3))
        yield from (observed, training)

    def _allocate_counts(self, loaded: LoadedModel) -> _VersionCounts:
        bounds = [(index, _list_bounds(f, histogram)) for index, f, histogram in list_monitored_variables(loaded.model)]
        counts = np.zeros(sum(len(each) for _, each in bounds), dtype=np.intp)
        if self._directory is not None:
            path = self._directory / f"{loaded.model.name}.{loaded.version}.{os.getpid()}.counts"
            if not path.exists():  # A scrape must never read a file that is half written.
                counts.tofile(path.with_suffix(".partial"))
                path.with_suffix(".partial").replace(path)
            counts = np.asarray(np.memmap(path, np.intp))
        return _VersionCounts(loaded.version, bounds, counts)

    def _sum_workers(self, loaded: LoadedModel) -> Iterable[int]:
        """Empty if no row was counted."""
        name = loaded.model.name
        if self._directory is None:
            counts = self._counts.get(name)
            arrays = [counts.cumulative_counts] if counts and counts.version == loaded.version else []
        else:
            arrays = [np.fromfile(path, np.intp) for path in self._directory.glob(f"{name}.{loaded.version}.*.counts")]
        return np.sum(arrays, axis=0) if arrays else []


def _list_bounds(feature: Feature, histogram: Histogram) -> Floats:
    """In sort order. Any valid value is in the bin of the first bound that is not below it."""
    range_bounds = [np.nextafter(histogram.range[0], -np.inf), histogram.range[1]] if histogram.range else []
    return np.unique([*feature.list_bin_bounds(histogram.edges), *range_bounds, np.nan])
