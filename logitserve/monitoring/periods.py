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
from logitserve.evaluation.sketch import PredictionSketch

MIN_ROW_COUNT = 10
_MAX_DAILY_WINDOWS = 31
_MIN_COMPLETE_SHARE = 0.9


@dataclass(frozen=True)
class Period:
    """The cases from `since` to `until`, both inclusive. Periods merge with `+`."""

    since: date
    until: date
    version_counts: Counter[str]
    sketch: EvaluationSketch  # of the monitored version's cases; `paired` is of every version's
    due: PredictionSketch  # of the cases that `sketch.observed` would hold if no outcome were missing

    def __add__(self, other: Period) -> Period:
        return Period(
            min(self.since, other.since),
            max(self.until, other.until),
            self.version_counts + other.version_counts,
            self.sketch + other.sketch,
            self.due + other.due,
        )

    @property
    def row_count(self) -> int:
        return self.sketch.expected.input_row_count

    @property
    def outcome_count(self) -> int:
        return self.sketch.observed.input_row_count

    @property
    def is_complete(self) -> bool:
        """Whether nearly every case has an outcome."""
        return self.outcome_count >= max(MIN_ROW_COUNT, _MIN_COMPLETE_SHARE * self.due.input_row_count)


def pool_days(days: Iterable[Period], empty: EvaluationSketch) -> Iterator[Period]:
    """`days` come newest first. Too few rows, or too few outcomes, are counted with the day before, if there is one."""
    return _pool_comparisons(_pool_outcomes(_pool_rows(days, empty), empty))


def group_windows(pools: Iterable[Period], day_count: int) -> Iterable[Period]:
    """`pools` as they are or, if they span many days, merged by ISO week."""
    if day_count <= _MAX_DAILY_WINDOWS:
        return pools
    return (reduce(add, week) for _, week in groupby(pools, lambda pool: pool.since.isocalendar()[:2]))


def _pool_rows(days: Iterable[Period], empty: EvaluationSketch) -> Iterator[Period]:
    pool = None
    for day in days:
        pool = day if pool is None else pool + day
        if pool.version_counts.total() >= MIN_ROW_COUNT and not 0 < pool.row_count < MIN_ROW_COUNT:
            yield pool
            pool = None
    if pool and pool.version_counts.total() >= MIN_ROW_COUNT:  # Other versions' cases remain to be compared.
        yield replace(pool, sketch=replace(empty, paired=pool.sketch.paired), due=empty.expected)


def _pool_outcomes(pools: Iterable[Period], empty: EvaluationSketch) -> Iterator[Period]:
    """From the newest outcome back, every case is due. To skip the days with none would favour the earlier class."""
    observed, due, is_due = empty.observed, empty.expected, False
    for pool in pools:
        if pool.is_complete:  # The first few outcomes of later days would only make it incomplete.
            observed, due = empty.observed, empty.expected
        if is_due := is_due or pool.outcome_count > 0:
            observed, due = observed + pool.sketch.observed, due + pool.due
        if observed.input_row_count < MIN_ROW_COUNT:
            yield replace(pool, sketch=replace(pool.sketch, observed=empty.observed), due=empty.expected)
        else:
            yield replace(pool, sketch=replace(pool.sketch, observed=observed), due=due)
            observed, due = empty.observed, empty.expected


def _pool_comparisons(pools: Iterable[Period]) -> Iterator[Period]:
    deferred = None
    for pool in pools:
        paired = deferred + pool.sketch.paired if deferred and pool.sketch.paired else deferred or pool.sketch.paired
        deferred = paired if paired and paired.first.input_row_count < MIN_ROW_COUNT else None
        yield replace(pool, sketch=replace(pool.sketch, paired=None if deferred else paired))
