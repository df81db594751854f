"""Deleting rows: those of given ids, and those past the retention period."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from logitserve.exceptions import NotFoundError
from logitserve.model.ids import normalize_id
from logitserve.model.names import format_list
from logitserve.monitoring.database import Database, open_database
from logitserve.monitoring.schema import outcomes_table, predictions_table, rejections_table

_ROWS_PER_TRANSACTION = 10_000  # SQLite's writers wait for each transaction.
_TABLES_WITH_IDS = (predictions_table, outcomes_table)


class DeletedCounts(NamedTuple):
    predictions: int
    outcomes: int


def forget_ids(
    prediction_log: str | None, name: str, ids: Sequence[str], stored_names: Collection[str] = ()
) -> DeletedCounts:
    """Delete every prediction and outcome of `ids`. `name` must be a model in the log, or one of `stored_names`."""
    stored_ids = sorted({stored for value in ids if (stored := normalize_id(value))})
    with open_database(prediction_log) as database:
        logged_names = {each for table in _TABLES_WITH_IDS for each in _list_model_names(database, table)}
        if name not in {*logged_names, *stored_names}:
            found = format_list(sorted(logged_names)) or "none"
            raise NotFoundError(f"Neither the store nor the prediction log has a model {name}. The log has: {found}.")
        counts = [_delete_ids(database, table, name, stored_ids) for table in _TABLES_WITH_IDS]
        with database.convert_errors():
            database.backend.erase_deleted_rows()
    return DeletedCounts(*counts)


def delete_expired_rows(database: Database, cutoff: datetime) -> int:
    """Delete a bounded number of the rows older than `cutoff`, of any model, and return that number."""
    with database.begin() as connection:
        connection.execute(rejections_table.delete().where(rejections_table.c.day < cutoff.date()))
    return sum(
        _delete_rows(database, table, (table.c.model == name) & (table.c.time < cutoff))
        for table in _TABLES_WITH_IDS
        for name in _list_model_names(database, table)
    )


def _delete_ids(database: Database, table: sa.Table, name: str, ids: Sequence[str]) -> int:
    total = 0
    for has_id in database.backend.build_id_conditions(table.c.id, ids):
        while deleted_count := _delete_rows(database, table, (table.c.model == name) & has_id):
            total += deleted_count
    return total


def _list_model_names(database: Database, table: sa.Table) -> list[str]:
    """One index lookup for each name, where DISTINCT would scan the table."""
    names = [""]
    with database.begin() as connection:
        while name := connection.scalar(sa.select(sa.func.min(table.c.model)).where(table.c.model > names[-1])):
            names.append(name)
    return names[1:]


def _delete_rows(database: Database, table: sa.Table, condition: sa.ColumnElement[bool]) -> int:
    """The search, which may scan the table, precedes the write lock."""
    key = list(table.primary_key)[-1]
    with database.begin() as connection:
        keys = connection.scalars(sa.select(key).where(condition).limit(_ROWS_PER_TRANSACTION)).all()
        return connection.execute(table.delete().where(key.in_(keys), condition)).rowcount if keys else 0
