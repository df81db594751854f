"""Deleting rows: those of given ids, and those past the retention period."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from logitserve.model.ids import normalize_id
from logitserve.monitoring.database import Database, open_database
from logitserve.monitoring.schema import outcomes_table, predictions_table

_ROWS_PER_TRANSACTION = 10_000  # SQLite's writers wait for each transaction.


class DeletedCounts(NamedTuple):
    predictions: int
    outcomes: int


def forget_ids(prediction_log: str | None, name: str, ids: Sequence[str]) -> DeletedCounts:
    """Delete every prediction and outcome that the model `name` has for `ids`."""
    stored_ids = [stored for value in ids if (stored := normalize_id(value))]
    with open_database(prediction_log) as database:
        counts = []
        for table in (predictions_table, outcomes_table):
            condition = (table.c.model == name) & table.c.id.in_(stored_ids)
            counts.append(0)
            while deleted_count := _delete_rows(database, table, condition):
                counts[-1] += deleted_count
        with database.begin() as connection:
            database.backend.erase_deleted_rows(connection)
    return DeletedCounts(*counts)


def delete_expired_rows(database: Database, cutoff: datetime) -> int:
    """Delete a bounded number of the rows older than `cutoff`, of any model, and return that number."""
    return sum(
        _delete_rows(database, table, (table.c.model == name) & (table.c.time < cutoff))
        for table in (predictions_table, outcomes_table)
        for name in _list_model_names(database, table)
    )


def _list_model_names(database: Database, table: sa.Table) -> list[str]:
    """One index lookup for each name, where DISTINCT would scan the table."""
    names = [""]
    with database.begin() as connection:
        while name := connection.scalar(sa.select(sa.func.min(table.c.model)).where(table.c.model > names[-1])):
            names.append(name)
    return names[1:]


def _delete_rows(database: Database, table: sa.Table, condition: sa.ColumnElement[bool]) -> int:
    """The search, which may scan the table, precedes the write lock."""
    key = list(table.primary_key)[-1]  # unique within a model
    with database.begin() as connection:
        keys = connection.scalars(sa.select(key).where(condition).limit(_ROWS_PER_TRANSACTION)).all()
        return connection.execute(table.delete().where(key.in_(keys), condition)).rowcount if keys else 0
