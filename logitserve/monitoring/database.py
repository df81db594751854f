"""The prediction log's database: transactions, and batches that are stored exactly once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import NamedTuple

import sqlalchemy as sa

from logitserve.exceptions import NotFoundError
from logitserve.messages import Option
from logitserve.monitoring.backends import create_backend
from logitserve.monitoring.migrations import upgrade_schema
from logitserve.monitoring.row_encoder import LOGGED_COLUMNS, LoggedRow
from logitserve.monitoring.schema import SCHEMA_VERSION, predictions_table, read_schema_version
from logitserve.options import make_option_error

_SERVICE_TIMEOUT_SECONDS = 8  # for each statement; short enough for a request to end within the shutdown period
_COMMAND_TIMEOUT_SECONDS = 300
_MIGRATION_TIMEOUT_SECONDS = 24 * 3600

_INSERT_TARGET = f"{predictions_table.name} ({', '.join(LOGGED_COLUMNS)})"
_CLAIM_BATCH = """
    INSERT INTO logitserve_writers AS stored (id, batch_number) VALUES {values}
    ON CONFLICT (id) DO UPDATE SET batch_number = excluded.batch_number
    WHERE stored.batch_number < excluded.batch_number
"""
_ADD_REJECTIONS = """
    INSERT INTO logitserve_rejections AS stored (model, day, version, field, row_count) VALUES {values}
    ON CONFLICT (model, day, version, field) DO UPDATE SET row_count = stored.row_count + excluded.row_count
"""


class RejectionKey(NamedTuple):
    model: str
    day: date
    version: str
    field: str


class Database:
    """It connects on first use, and any thread may use it. The service passes `create`, to create what is absent."""

    def __init__(self, location: str, *, create: bool = False) -> None:
        self.backend = create_backend(location)
        self._create = create
        self._timeout = _SERVICE_TIMEOUT_SECONDS if create else _COMMAND_TIMEOUT_SECONDS
        self._is_checked = False

    def close(self) -> None:
        with self.convert_errors():
            self.backend.close()

    @contextmanager
    def convert_errors(self) -> Iterator[None]:
        """Raise a `StorageError` in place of the driver's error."""
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.backend.engine.dialect.loaded_dbapi.Error, OSError) as error:
            self._is_checked = False  # The database may come back empty, or upgraded.
            raise self.backend.handle_error(getattr(error, "orig", error)) from None

    def check_storage(self) -> None:
        with self.convert_errors():
            self.backend.check_storage(create=self._create)

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        """A transaction, which commits when the block ends."""
        self.check_storage()
        with self.convert_errors():
            if not self._is_checked:
                self._check_schema()
            with self.backend.engine.begin() as connection:
                self.backend.set_timeout(connection, self._timeout)
                yield connection

    def check_writable(self) -> None:
        """Raise what a write would raise, whatever its rows."""
        with self.begin() as connection:
            connection.exec_driver_sql("INSERT INTO predictions SELECT * FROM predictions WHERE FALSE")

    def insert_predictions(self, writer_id: str, batch_number: int, rows: Sequence[LoggedRow]) -> None:
        """Idempotent, as a commit can succeed although it raises. A writer's batch numbers must increase."""
        with self.begin() as connection:
            if self.backend.write_values(connection, _CLAIM_BATCH, [(writer_id, batch_number)]):
                self.backend.insert_rows(connection, _INSERT_TARGET, rows)

    def add_rejections(self, writer_id: str, batch_number: int, counts: Mapping[RejectionKey, int]) -> None:
        """Idempotent, as `insert_predictions` is."""
        # Transactions that lock rows in the same order cannot deadlock.
        rows = [(key.model, str(key.day), key.version, key.field, counts[key]) for key in sorted(counts)]
        with self.begin() as connection:
            if self.backend.write_values(connection, _CLAIM_BATCH, [(writer_id, batch_number)]):
                self.backend.write_values(connection, _ADD_REJECTIONS, rows)

    def _check_schema(self) -> None:
        backend = self.backend
        with backend.engine.connect() as connection:
            version = read_schema_version(connection, backend.location)
            if version is None and not self._create:
                raise NotFoundError(f"{backend.location} holds no prediction log.")
            if version != SCHEMA_VERSION:
                backend.set_timeout(connection, self._timeout)
                backend.lock_schema(connection)
                backend.set_timeout(connection, _MIGRATION_TIMEOUT_SECONDS)
                upgrade_schema(connection, backend, read_schema_version(connection, backend.location))
                backend.set_timeout(connection, self._timeout)
            connection.commit()
            if self._create:
                backend.finish_setup(connection)
        self._is_checked = True


@contextmanager
def open_database(location: str | None) -> Iterator[Database]:
    """An existing prediction log."""
    if not location:
        option = Option("prediction_log")
        raise make_option_error(option.name, t"Pass {option}, with the path or URL that the service logs to.")
    database = Database(location)
    try:
        yield database
    finally:
        database.close()


def get_utc_time() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
