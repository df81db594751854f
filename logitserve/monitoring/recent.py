"""The rows that the verdict judges: the latest ones, so that a long history cannot dilute a change."""

from collections.abc import Callable
from datetime import timedelta
from operator import attrgetter

from logitserve.monitoring.periods import Period

RECENT_ROW_COUNT = 500
MIN_RECENT_ROW_COUNT = 100
MAX_AGE = timedelta(45)  # so that scoring once a month leaves no gap


class RecentPeriods:
    """Whole pools, added newest first, until they reach `RECENT_ROW_COUNT` rows; and likewise for outcomes.

    Each list starts with that period. Any later item is its latest part, which a larger pool would outweigh.
    """

    def __init__(self) -> None:
        self.inputs: list[Period] = []
        self._outcomes: list[Period] = []
        self._complete_outcomes: list[Period] = []

    def add_pool(self, pool: Period) -> None:
        if pool.row_count:
            self.inputs = _extend_periods(self.inputs, pool, attrgetter("row_count"))
        if pool.outcome_count:
            self._outcomes = _extend_periods(self._outcomes, pool, attrgetter("outcome_count"))
            if pool.is_complete or self._complete_outcomes:
                self._complete_outcomes = _extend_periods(self._complete_outcomes, pool, attrgetter("outcome_count"))

    def list_outcome_periods(self) -> list[Period]:
        """Return the latest complete outcomes, if they are recent, and the latest ones, if they are others.

        This month's first outcomes allow no verdict on the intercept, and must not hide last month's.
        """
        latest, complete = self._outcomes, self._complete_outcomes
        if not complete or complete[0].until == latest[0].until or latest[0].since - complete[0].until > MAX_AGE:
            return latest
        return [*complete, *latest]


def _extend_periods(periods: list[Period], pool: Period, get_count: Callable[[Period], int]) -> list[Period]:
    if not periods:
        return [pool]
    whole, *parts = periods
    if get_count(whole) >= RECENT_ROW_COUNT:
        return periods
    is_outweighed = MIN_RECENT_ROW_COUNT <= get_count(whole) < get_count(pool)
    if is_outweighed and whole.since - pool.until > MAX_AGE:
        return periods
    return [whole + pool, *(periods if is_outweighed else parts)]
