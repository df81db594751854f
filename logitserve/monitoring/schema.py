"""The tables of the prediction log. Every later release must open them, so a change needs a new `SCHEMA_VERSION`.

Times are UTC. They have no time zone, so that no setting of a database session changes them.
"""

import sqlalchemy as sa

from logitserve.exceptions import StorageError

SCHEMA_VERSION = 1

_metadata = sa.MetaData()
_Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite generates keys only for this type.

schema_table = sa.Table("logitserve_schema", _metadata, sa.Column("version", sa.Integer, nullable=False))

predictions_table = sa.Table(
    "predictions",
    _metadata,
    sa.Column("key", _Key, primary_key=True),
    sa.Column("time", sa.DateTime, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("id", sa.Text),
    sa.Column("features", sa.Text, nullable=False),
    sa.Column("probabilities", sa.Text, nullable=False),
    sa.Column("prediction", sa.Text, nullable=False),
    sa.Column("threshold", sa.Double),
    sa.Column("monitored", sa.Boolean, nullable=False, server_default=sa.true()),
    # `id` has no index: random ids would make each commit rewrite one index page a row.
    sa.Index("predictions_by_time", "model", "time", "key"),
)

outcomes_table = sa.Table(
    "outcomes",
    _metadata,
    sa.Column("time", sa.DateTime, nullable=False),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Index("outcomes_by_time", "model", "time"),
    sqlite_with_rowid=False,
)

# The number of the last batch that each writer committed, which makes a retry idempotent.
writers_table = sa.Table(
    "logitserve_writers",
    _metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("batch_number", sa.BigInteger, nullable=False),
)


def check_schema(connection: sa.Connection, location: str) -> bool:
    """Whether the tables exist. It raises if they belong to another program, or to a newer release."""
    table_names = set(sa.inspect(connection).get_table_names())
    if schema_table.name not in table_names:
        if conflicts := sorted(table_names & _metadata.tables.keys()):
            raise StorageError(
                f"{location} has a table {conflicts[0]} that is not part of a prediction log. Use another database."
            )
        return False
    version = connection.execute(sa.select(schema_table.c.version)).scalar_one()
    if version > SCHEMA_VERSION:
        raise StorageError(
            f"The prediction log {location} has schema version {version}, which is newer than this logitserve "
            f"reads ({SCHEMA_VERSION}). Upgrade logitserve."
        )
    return True


def create_schema(connection: sa.Connection) -> None:
    _metadata.create_all(connection)
    connection.execute(schema_table.insert().values(version=SCHEMA_VERSION))
