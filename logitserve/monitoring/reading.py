"""A model's logged rows, in batches of bounded size, the newest batch first.

The database joins each column of a batch into one text, which polars parses. No Python object is made for a row.
"""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cache

import polars as pl
import sqlalchemy as sa

from logitserve.monitoring.database import Database
from logitserve.monitoring.schema import predictions_table, rejections_table

type _Position = tuple[datetime, int]  # the time and key of a row

_predictions = predictions_table.c
_position = sa.tuple_(_predictions.time, _predictions.key)
_JSON_TEXT = sa.Text().with_variant(sa.LargeBinary, "sqlite")  # Bytes need no decoding, but PostgreSQL sends hex.
_start, _end = (
    sa.tuple_(sa.bindparam(f"{bound}_time", type_=sa.DateTime), sa.bindparam(f"{bound}_key", type_=sa.BigInteger))
    for bound in ("start", "end")
)
_IS_IN_RANGE = (_predictions.model == sa.bindparam("name")) & (_position >= _start) & (_position < _end)
_POSITION_QUERY = (
    sa.select(_predictions.time, _predictions.key)
    .where(_IS_IN_RANGE)
    .order_by(_predictions.time.desc(), _predictions.key.desc())
    .offset(sa.bindparam("offset"))
    .limit(1)
)


@dataclass(frozen=True)
class LoggedBatch:
    """Rows of one day, oldest first, since SQLite scans faster forwards. Each text has a line for each row."""

    day: date
    features: bytes  # JSON
    probabilities: bytes  # JSON
    versions: str
    predictions: str
    ids: str  # an empty line for a row without one


def read_batches(database: Database, name: str, since: date, batch_size: int) -> Iterator[LoggedBatch]:
    return _prefetch_items(_query_batches(database, name, since, batch_size))


def count_days(database: Database, name: str, since: date, until: date) -> int:
    """The number of days from the model's first row to its last, within `since` and `until`."""
    with database.begin() as connection:
        first, last = (
            connection.scalar(sa.select(aggregate(_predictions.time)).where(_predictions.model == name))
            for aggregate in (sa.func.min, sa.func.max)
        )
    if first is None or last is None:
        return 0
    return int((min(last.date(), until) - max(first.date(), since)).days) + 1


def count_rejections(database: Database, name: str, version: str, since: date, until: date) -> Counter[str]:
    """Return the number of rejected rows for each field."""
    rejections = rejections_table.c
    query = sa.select(rejections.field, sa.func.sum(rejections.row_count)).group_by(rejections.field)
    query = query.where(rejections.model == name, rejections.version == version, rejections.day.between(since, until))
    with database.begin() as connection:
        return Counter({field: int(row_count) for field, row_count in connection.execute(query)})


def join_lines(column: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    """`normalize_text` keeps line ends out of every column."""
    return sa.func.aggregate_strings(column, "\n")


def split_lines(text: str) -> pl.Series:
    return pl.Series([text]).str.split("\n")[0]  # type: ignore[no-any-return]


def _prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The database reads the next item while the caller processes this one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


def _query_batches(database: Database, name: str, since: date, batch_size: int) -> Iterator[LoggedBatch]:
    """Each query is a transaction of its own, so that no reader holds back the database's cleanup for long."""
    first, end = (datetime.combine(since, time()), 0), (datetime.max - timedelta(1), 0)
    while newest := _find_position(database, name, first, end, offset=0):
        day = newest[0].date()
        midnight = (datetime.combine(day, time()), 0)
        start = _find_position(database, name, midnight, end, offset=batch_size - 1) or midnight
        with database.begin() as connection:
            texts = connection.execute(_build_batch_query(), _bind_range(name, start, end)).one()
        if texts[0] is not None:
            features, probabilities = (text if isinstance(text, bytes) else text.encode() for text in texts[:2])
            yield LoggedBatch(day, features, probabilities, *texts[2:])
        end = start


def _find_position(database: Database, name: str, start: _Position, end: _Position, offset: int) -> _Position | None:
    with database.begin() as connection:
        row = connection.execute(_POSITION_QUERY, _bind_range(name, start, end) | {"offset": offset}).first()
    return None if row is None else (row.time, row.key)


def _bind_range(name: str, start: _Position, end: _Position) -> dict[str, object]:
    """Return the parameters of `_IS_IN_RANGE`."""
    return {"name": name, "start_time": start[0], "start_key": start[1], "end_time": end[0], "end_key": end[1]}


@cache
def _build_batch_query() -> sa.Executable:
    rows = (
        sa.select(
            _predictions.features,
            _predictions.probabilities,
            _predictions.version,
            _predictions.prediction,
            sa.func.coalesce(_predictions.id, ""),
        )
        .where(_IS_IN_RANGE, _predictions.monitored)
        .order_by(_predictions.time, _predictions.key)
        .subquery()
    )
    features, probabilities, *others = map(join_lines, rows.c)
    return sa.select(sa.cast(features, _JSON_TEXT), sa.cast(probabilities, _JSON_TEXT), *others)
