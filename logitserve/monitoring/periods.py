"""Days, pooled so that no aggregate covers under `MIN_ROW_COUNT` rows or outcomes, and then grouped into windows.

The pooling runs from the newest day back, whatever range was asked for. So the difference between the results
for any two ranges also consists of whole pools.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from itertools import groupby
from operator import add

from logitserve.evaluation.results import EvaluationSketch

MIN_ROW_COUNT = 10
_MAX_DAILY_WINDOWS = 31


@dataclass(frozen=True)
class Period:
    """The rows from `since` to `until`, both inclusive. Periods merge with `+`."""

    since: date
    until: date
    version_counts: Counter[str]
    sketch: EvaluationSketch

    def __add__(self, other: Period) -> Period:
        return Period(
            min(self.since, other.since),
            max(self.until, other.until),
            self.version_counts + other.version_counts,
            self.sketch + other.sketch,
        )

    @property
    def row_count(self) -> int:
        return self.version_counts.total()


def pool_days(days: Iterable[Period], empty: EvaluationSketch) -> Iterator[Period]:
    """`days` come newest first. Too few rows, or too few outcomes, are counted with the day before, if there is one."""
    pool, deferred = None, empty
    for day in days:
        pool = day if pool is None else pool + day
        if pool.row_count < MIN_ROW_COUNT:
            continue
        sketch, deferred = pool.sketch + deferred, empty
        if sketch.observed.input_row_count < MIN_ROW_COUNT:
            deferred = replace(empty, observed=sketch.observed, paired=sketch.paired)
            sketch = replace(sketch, observed=empty.observed, paired=None)
        yield replace(pool, sketch=sketch)
        pool = None


def group_windows(pools: Iterable[Period], day_count: int) -> Iterable[Period]:
    """`pools` as they are or, if they span many days, merged by ISO week."""
    if day_count <= _MAX_DAILY_WINDOWS:
        return pools
    return (reduce(add, week) for _, week in groupby(pools, lambda pool: pool.since.isocalendar()[:2]))
