"""A Prometheus histogram that observes an array in one call.

`Histogram.observe` takes a microsecond a value, as long as all else that a row in a batch needs. So the buckets
are stored as counters, which prometheus-client also adds up across workers, and become a histogram at each scrape.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Metric

from logitserve.model.features import Floats

_SUM = "sum"  # the `le` label of the counter that holds the sum


class BulkHistogram:
    def __init__(
        self,
        name: str,
        description: str,
        labels: list[str],
        bounds: Sequence[float],
        registry: CollectorRegistry | None,
    ) -> None:
        self.name = name
        self._bounds = np.array([*bounds, np.inf])
        counter = Counter(name, description, [*labels, "le"], registry=registry)
        keys = [*(str(float(bound)) for bound in bounds), "+Inf", _SUM]
        self.get_counters = cache(lambda *label_values: [counter.labels(*label_values, key) for key in keys])

    def observe(self, label_values: tuple[str, ...], amounts: Floats) -> None:
        increments = [*np.sort(amounts).searchsorted(self._bounds, "right").tolist(), float(amounts.sum())]
        for counter, increment in zip(self.get_counters(*label_values), increments, strict=True):
            counter.inc(increment)


def convert_histograms(families: Iterable[Metric], histograms: Sequence[BulkHistogram]) -> Iterator[Metric]:
    names = {histogram.name for histogram in histograms}
    for family in families:
        yield _convert_counters(family) if family.name in names else family


def _convert_counters(counters: Metric) -> Metric:
    histogram = Metric(counters.name, counters.documentation, "histogram")
    for sample in counters.samples:
        if sample.name.endswith("_total"):
            labels = {name: value for name, value in sample.labels.items() if name != "le"}
            if (bound := sample.labels["le"]) == _SUM:
                histogram.add_sample(f"{counters.name}_sum", labels, sample.value)
            else:
                histogram.add_sample(f"{counters.name}_bucket", sample.labels, sample.value)
            if bound == "+Inf":
                histogram.add_sample(f"{counters.name}_count", labels, sample.value)
    return histogram
