"""Creating the log's tables, and upgrading those of an earlier release. It all happens in the caller's transaction."""

import sqlalchemy as sa

from logitserve.monitoring.backends.base import Backend
from logitserve.monitoring.schema import (
    CREATE_UNMATCHED_INDEX,
    NO_DAY,
    SCHEMA_VERSION,
    metadata,
    outcomes_table,
    predictions_table,
    schema_table,
)

_CASES = "FROM predictions p WHERE p.model = outcomes.model AND p.id = outcomes.id AND p.monitored"


def upgrade_schema(connection: sa.Connection, backend: Backend, version: int | None) -> None:
    """`version` is the stored one, or None in an empty database."""
    metadata.create_all(connection)
    if version == 1:
        _assign_outcomes_to_cases(connection, backend)
    connection.exec_driver_sql(CREATE_UNMATCHED_INDEX)
    connection.execute(schema_table.delete())
    connection.execute(schema_table.insert().values(version=SCHEMA_VERSION))


def _assign_outcomes_to_cases(connection: sa.Connection, backend: Backend) -> None:
    """An outcome takes the latest case at or before the time when it was stored, or else the first."""
    for statement in (
        "CREATE INDEX logitserve_migration ON predictions (model, id, time)",
        f"ALTER TABLE outcomes ADD COLUMN predicted_on DATE NOT NULL DEFAULT '{NO_DAY}'",
        "ALTER TABLE outcomes ADD COLUMN matched BOOLEAN NOT NULL DEFAULT FALSE",
        f"""
        UPDATE outcomes SET matched = TRUE, predicted_on = date(coalesce(
            (SELECT max(p.time) {_CASES} AND p.time <= outcomes.time), (SELECT min(p.time) {_CASES})
        ))
        WHERE EXISTS (SELECT 1 {_CASES})
        """,
        "DROP INDEX logitserve_migration",
        "DROP INDEX predictions_by_time",
    ):
        connection.exec_driver_sql(statement)
    backend.replace_primary_key(connection, outcomes_table)
    for index in (*predictions_table.indexes, *outcomes_table.indexes):
        index.create(connection, checkfirst=True)
