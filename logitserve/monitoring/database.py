"""The prediction log's database: transactions, and errors that hold neither a password nor a row."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import sqlalchemy as sa

from logitserve.exceptions import NotFoundError, StorageError
from logitserve.messages import Option
from logitserve.monitoring.backends import create_backend
from logitserve.monitoring.row_encoder import LOGGED_COLUMNS, LoggedRow, format_time
from logitserve.monitoring.schema import check_schema, create_schema, outcomes_table, predictions_table, writers_table
from logitserve.options import make_option_error

_INSERT_TARGET = f"{predictions_table.name} ({', '.join(LOGGED_COLUMNS)})"
# Both databases take this SQL. SQLAlchemy's handling of parameters would take longer than the writing of a row.
_CLAIM_BATCH = f"""
    INSERT INTO {writers_table.name} AS stored (id, batch_number) VALUES (?, ?)
    ON CONFLICT (id) DO UPDATE SET batch_number = excluded.batch_number
    WHERE stored.batch_number < excluded.batch_number
"""
_UPSERT_OUTCOME = f"""
    INSERT INTO {outcomes_table.name} (time, model, id, outcome) VALUES (?, ?, ?, ?)
    ON CONFLICT (model, id) DO UPDATE SET time = excluded.time, outcome = excluded.outcome
"""


class DatabaseUnavailableError(StorageError):
    """The database is down, locked or full. The same operation may succeed later."""


class RowsRejectedError(StorageError):
    """The database rejects a value, so the same rows would fail again."""


class Database:
    """It connects on first use, and any thread may use it. With `create`, it creates what is absent."""

    def __init__(self, location: str, *, create: bool = False) -> None:
        self.backend = create_backend(location)
        self._create = create
        self._is_checked = False

    def close(self) -> None:
        self.backend.engine.dispose()

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        """A transaction, which commits when the block ends."""
        driver = self.backend.engine.dialect.loaded_dbapi
        try:
            self.backend.prepare_storage(create=self._create)
            if not self._is_checked:
                self._check_schema()
            with self.backend.engine.begin() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, driver.Error, OSError) as error:
            self._is_checked = False  # The database may come back empty, or upgraded.
            raise self._convert_error(getattr(error, "orig", error)) from None

    def insert_predictions(self, writer_id: str, batch_number: int, rows: Sequence[LoggedRow]) -> None:
        """Idempotent, as a commit can succeed although it raises. A writer's batch numbers must increase."""
        with self.begin() as connection:
            if connection.exec_driver_sql(self._set_placeholders(_CLAIM_BATCH), (writer_id, batch_number)).rowcount:
                self.backend.insert_rows(connection, _INSERT_TARGET, rows)

    def upsert_outcomes(self, model: str, outcomes: Mapping[str, str]) -> None:
        """`outcomes` maps each id to a class. It replaces any earlier outcome of that id."""
        time = format_time(get_utc_time())
        # Transactions that lock rows in the same order cannot deadlock.
        if rows := [(time, model, id_, outcomes[id_]) for id_ in sorted(outcomes)]:
            with self.begin() as connection:
                connection.exec_driver_sql(self._set_placeholders(_UPSERT_OUTCOME), rows)

    def _set_placeholders(self, statement: str) -> str:
        return statement.replace("?", self.backend.placeholder)

    def _check_schema(self) -> None:
        backend = self.backend
        with backend.engine.connect() as connection:
            if self._create:
                backend.lock_schema(connection)
                if not check_schema(connection, backend.location):
                    create_schema(connection)
                connection.commit()
                backend.finish_setup(connection)
            elif not check_schema(connection, backend.location):
                raise NotFoundError(f"{backend.location} holds no prediction log.")
        self._is_checked = True

    def _convert_error(self, error: BaseException) -> StorageError:
        driver, subject = self.backend.engine.dialect.loaded_dbapi, f"The prediction log {self.backend.location}"
        if isinstance(error, driver.DataError | driver.IntegrityError):  # Their messages quote the row.
            return RowsRejectedError(f"{subject} rejected a row: {type(error).__name__}.")
        reason = str(getattr(error, "strerror", error)).partition("\n")[0].rstrip(".")
        if isinstance(error, driver.OperationalError | driver.InterfaceError):
            return DatabaseUnavailableError(f"{subject} is unavailable: {reason}.")
        return StorageError(f"{subject} cannot be used: {reason}.")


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
