"""A model's stored outcomes: those of each day's cases, and the number that have no case."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from logitserve.monitoring.database import Database
from logitserve.monitoring.reading import join_lines, split_lines
from logitserve.monitoring.schema import IS_UNMATCHED, NO_DAY, outcomes_table, predictions_table

_predictions, _outcomes = predictions_table.c, outcomes_table.c
_OUTCOMES_PER_BATCH = 50_000


class OutcomeCounts(NamedTuple):
    stored: int
    unmatched: int


class OutcomeReader:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name
        self._undated: defaultdict[date, list[tuple[str, str]]] = defaultdict(list)  # by the id's first case
        self._unmatched_counts: Counter[date] = Counter()  # by the day of storage
        is_unmatched = sa.and_(_outcomes.model == name, IS_UNMATCHED)
        with database.begin() as connection:
            if not connection.scalar(sa.select(sa.exists().where(is_unmatched))):
                return  # The next query would scan the predictions in vain.
            query = _build_late_match_query(is_unmatched, name)
            for case_day, stored_day, count, ids, labels in connection.execute(query):
                if case_day is None:
                    self._unmatched_counts[stored_day] = count
                elif ids is not None:
                    self._undated[case_day].append((ids, labels))

    def read_day(self, day: date) -> Iterator[tuple[pl.Series, pl.Series]]:
        """Yield batches of ids and classes. Those that named no day come last, as they replace no other outcome."""
        for ids, labels in (*self._query_day(day), *self._undated.get(day, ())):
            yield split_lines(ids), split_lines(labels)

    def count_unmatched(self, since: date, until: date) -> int:
        """Of the outcomes that were stored on these days."""
        return sum(count for day, count in self._unmatched_counts.items() if since <= day <= until)

    def count_latest(self, min_count: int, until: date) -> OutcomeCounts:
        """Of the latest whole days up to `until` on which `min_count` outcomes were stored."""
        is_stored = (_outcomes.model == self._name) & (_outcomes.time <= datetime.combine(until, time.max))
        start_query = sa.select(_outcomes.time).where(is_stored).order_by(_outcomes.time.desc())
        with self._database.begin() as connection:
            since = (connection.scalar(start_query.offset(min_count - 1).limit(1)) or datetime.min).date()
            is_latest = is_stored & (_outcomes.time >= datetime.combine(since, time.min))
            stored_count = connection.execute(sa.select(sa.func.count()).where(is_latest)).scalar_one()
        return OutcomeCounts(stored_count, self.count_unmatched(since, until))

    def _query_day(self, day: date) -> Iterator[tuple[str, str]]:
        query = sa.select(_outcomes.id, _outcomes.outcome).filter_by(model=self._name, predicted_on=day)
        last_id, row_count = "", _OUTCOMES_PER_BATCH
        while row_count == _OUTCOMES_PER_BATCH:
            rows = query.where(_outcomes.id > last_id).order_by(_outcomes.id).limit(_OUTCOMES_PER_BATCH).subquery()
            with self._database.begin() as connection:
                aggregates = sa.select(sa.func.count(), join_lines(rows.c.id), join_lines(rows.c.outcome))
                row_count, ids, labels = connection.execute(aggregates).one()
            if row_count:
                yield ids, labels
                last_id = ids.rpartition("\n")[2]


def _build_late_match_query(is_unmatched: sa.ColumnElement[bool], name: str) -> sa.Executable:
    """Group the outcomes that were stored without a case, by the day of the case that they have now, if any."""
    cases = (
        sa.select(_predictions.id, sa.func.date(_predictions.time, type_=sa.Date).label("day"))
        .where(_predictions.model == name, _predictions.monitored)
        .where(_predictions.id.in_(sa.select(_outcomes.id).where(is_unmatched)))
        .distinct()
        .subquery()
    )
    is_undated = _outcomes.predicted_on == NO_DAY
    has_case = (cases.c.id == _outcomes.id) & (is_undated | (cases.c.day == _outcomes.predicted_on))
    rows = (
        sa.select(
            sa.func.min(cases.c.day).label("case_day"),
            sa.func.date(sa.func.min(_outcomes.time), type_=sa.Date).label("stored_day"),
            sa.case((is_undated, _outcomes.id)).label("id"),
            sa.case((is_undated, sa.func.min(_outcomes.outcome))).label("outcome"),
        )
        .select_from(outcomes_table.outerjoin(cases, has_case))
        .where(is_unmatched)
        .group_by(_outcomes.predicted_on, _outcomes.id)
        .subquery()
        .c
    )
    days = rows.case_day, rows.stored_day
    return sa.select(*days, sa.func.count(), join_lines(rows.id), join_lines(rows.outcome)).group_by(*days)
