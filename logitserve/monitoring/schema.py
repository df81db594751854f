"""The tables of the prediction log. Every later release must open them, so a change needs a new `SCHEMA_VERSION`.

Times are UTC. They have no time zone, so that no setting of a database session changes them.
"""

from datetime import date

import sqlalchemy as sa

from logitserve.exceptions import StorageError

SCHEMA_VERSION = 2
NO_DAY = date.min  # the `predicted_on` of an outcome that named no day and had no case; a key cannot be null

metadata = sa.MetaData()
_Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite generates keys only for this type.

# SQLite uses a partial index only for the condition as the index spells it.
IS_UNMATCHED = sa.text("NOT matched")

schema_table = sa.Table("logitserve_schema", metadata, sa.Column("version", sa.Integer, nullable=False))

predictions_table = sa.Table(
    "predictions",
    metadata,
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
    # SQLite finds ids by a scan of this index. In one that is sorted by id, random ids would make each commit
    # rewrite one page a row, which takes eight times as long. PostgreSQL gathers such writes in its own buffers.
    sa.Index("predictions_by_time", "model", "time", "key", "id", "monitored"),
    sa.Index("predictions_by_id", "model", "id", "time").ddl_if(dialect="postgresql"),
)

outcomes_table = sa.Table(
    "outcomes",
    metadata,
    sa.Column("time", sa.DateTime, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("predicted_on", sa.Date, nullable=False),
    sa.Column("matched", sa.Boolean, nullable=False),  # whether its case existed when it was stored
    sa.PrimaryKeyConstraint("model", "predicted_on", "id"),
    sa.Index("outcomes_by_time", "model", "time"),
    sqlite_with_rowid=False,
)
# As an `sa.Index` with `postgresql_where`, it would import that dialect for SQLite too, which takes 35 ms.
CREATE_UNMATCHED_INDEX = f"CREATE INDEX IF NOT EXISTS outcomes_unmatched ON outcomes (model) WHERE {IS_UNMATCHED.text}"

# A rejected row counts under its first invalid field, or else under "".
rejections_table = sa.Table(
    "logitserve_rejections",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("field", sa.Text, primary_key=True),
    sa.Column("row_count", sa.BigInteger, nullable=False),
)

# The number of the last batch that each writer committed, which makes a retry idempotent.
writers_table = sa.Table(
    "logitserve_writers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("batch_number", sa.BigInteger, nullable=False),
)


def read_schema_version(connection: sa.Connection, location: str) -> int | None:
    """Return None if the tables do not exist. Raise if they belong to another program, or to a newer release."""
    table_names = set(sa.inspect(connection).get_table_names())
    if schema_table.name not in table_names:
        if conflicts := sorted(table_names & metadata.tables.keys()):
            raise StorageError(
                f"{location} has a table {conflicts[0]} that is not part of a prediction log. Use another database."
            )
        return None
    version: int = connection.execute(sa.select(schema_table.c.version)).scalar_one()
    if version > SCHEMA_VERSION:
        raise StorageError(
            f"The prediction log {location} has schema version {version}, which is newer than this logitserve "
            f"reads ({SCHEMA_VERSION}). Upgrade logitserve."
        )
    return version
