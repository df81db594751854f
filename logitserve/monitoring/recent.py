"""The rows that the verdict judges: the latest ones, so that a long history cannot dilute a change."""

from datetime import timedelta

from logitserve.monitoring.periods import Period

RECENT_ROW_COUNT = 500
MAX_AGE = timedelta(45)  # so that scoring once a month leaves no gap


class RecentPeriods:
    """Whole pools, added newest first, until they reach `RECENT_ROW_COUNT` rows; and likewise for outcomes."""

    def __init__(self) -> None:
        self.inputs: Period | None = None
        self._outcomes: Period | None = None
        self._complete_outcomes: Period | None = None

    def add_pool(self, pool: Period) -> None:
        if pool.row_count and (self.inputs is None or self.inputs.row_count < RECENT_ROW_COUNT):
            self.inputs = pool if self.inputs is None else self.inputs + pool
        if pool.outcome_count:
            self._outcomes = _extend_outcomes(self._outcomes, pool)
            if pool.is_complete or self._complete_outcomes:
                self._complete_outcomes = _extend_outcomes(self._complete_outcomes, pool)

    def list_outcome_periods(self) -> list[Period]:
        """Return the latest complete outcomes, if they are recent, and the latest ones, if they are others.

        This month's first outcomes allow no verdict on the intercept, and must not hide last month's.
        """
        latest, complete = self._outcomes, self._complete_outcomes
        if latest is None:
            return []
        if complete is None or complete.until == latest.until or latest.since - complete.until > MAX_AGE:
            return [latest]
        return [complete, latest]


def _extend_outcomes(period: Period | None, pool: Period) -> Period:
    if period is None:
        return pool
    return period + pool if period.outcome_count < RECENT_ROW_COUNT else period
