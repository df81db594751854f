"""PostgreSQL. No state outlives a transaction, so that a pooler such as PgBouncer may switch sessions."""

import re
from collections.abc import Generator, Iterator, Sequence
from itertools import batched
from typing import Any
from urllib.parse import quote

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from logitserve.exceptions import StorageError
from logitserve.monitoring.backends.base import Backend, Condition, Rows
from logitserve.monitoring.errors import DatabaseUnavailableError, RowsRejectedError, make_location_error

_SCHEMA_LOCK_KEY = 0x6C6F6769  # arbitrary, and the same in every release
_IDS_PER_QUERY = 1_000
_DEFAULT_PARAMETERS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
_RESPONSE_MARGIN_SECONDS = 2  # The server's own timeout comes first, and ends the statement there too.
# libpq gives no SQLSTATE for a failed connection. These failures last until someone changes the configuration.
_PERMANENT_FAILURE = re.compile(
    r".*(does not exist|no such (database|user)|authentication failed|no password supplied|pg_hba\.conf"
    r"|permission denied for|not permitted to log in|invalid \w+ value).*"
)


class _Connection(psycopg.Connection[Any]):
    """The kernel of a frozen server still acknowledges packets, so no TCP timeout would end a wait."""

    response_timeout = 10

    def wait[T](self, gen: Generator[Any, Any, T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, timeout or self.response_timeout)
        except psycopg.OperationalError as error:
            if error.sqlstate is None:  # The response is incomplete, so not even a rollback would return.
                self.pgconn.finish()
            raise


class PostgresqlBackend(Backend):
    placeholder = "%s"

    def __init__(self, connection_string: str) -> None:
        parameters: dict[str, Any] = _DEFAULT_PARAMETERS | _parse_connection_string(connection_string)
        parameters |= {"client_encoding": "utf8", "prepare_threshold": None}
        self.location = " ".join(f"{key}={parameters[key]}" for key in ("host", "port", "dbname") if key in parameters)
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: _Connection.connect(**parameters),
            pool_pre_ping=True,
            hide_parameters=True,
        )

    def insert_rows(self, connection: sa.Connection, target: str, rows: Rows) -> None:
        cursor: Any = connection.connection.cursor()
        with cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def build_id_conditions(self, column: sa.ColumnElement[str], ids: Sequence[str]) -> Iterator[Condition]:
        """Each query must end within the timeout."""
        for batch in batched(ids, _IDS_PER_QUERY, strict=False):
            yield column == sa.any_(sa.literal(list(batch), sa.ARRAY(sa.Text)))

    def set_timeout(self, connection: sa.Connection, seconds: int) -> None:
        driver_connection: Any = connection.connection.driver_connection
        driver_connection.response_timeout = seconds + _RESPONSE_MARGIN_SECONDS
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{seconds}s'")

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK_KEY)))

    def replace_primary_key(self, connection: sa.Connection, table: sa.Table) -> None:
        name, columns = table.name, ", ".join(table.primary_key.columns.keys())
        connection.exec_driver_sql(f"ALTER TABLE {name} DROP CONSTRAINT {name}_pkey, ADD PRIMARY KEY ({columns})")

    def check_storage(self, *, create: bool) -> None:
        """The operator creates the database."""

    def follow_moved_storage(self) -> bool:
        return False

    def finish_setup(self, connection: sa.Connection) -> None:
        """The operator grants the permissions."""

    def erase_deleted_rows(self) -> None:
        """Autovacuum does this."""

    def handle_error(self, error: Exception) -> StorageError:
        """The server's message for a statement may quote a row, so only the name of its SQLSTATE is given."""
        subject, is_from_server = f"The prediction log ({self.location})", getattr(error, "sqlstate", None)
        if _is_caused_by_row(error):
            return RowsRejectedError(f"{subject} rejected a row: {type(error).__name__}.")
        self.engine.dispose()  # A session stays read-only, or on the former primary, for as long as it lasts.
        if not is_from_server and (match := _PERMANENT_FAILURE.search(str(error))):
            return StorageError(f"{subject} cannot be used: {match[0].rstrip('.')}.")
        reason = type(error).__name__ if is_from_server else str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, psycopg.OperationalError | psycopg.InterfaceError | psycopg.errors.ReadOnlySqlTransaction):
            return DatabaseUnavailableError(f"{subject} is unavailable: {reason}.")
        return StorageError(f"{subject} cannot be used: {reason}.")


def _is_caused_by_row(error: Exception) -> bool:
    """A trigger may raise any SQLSTATE, but always from the same function of the server."""
    if isinstance(error, psycopg.DataError | psycopg.IntegrityError | psycopg.errors.ProgramLimitExceeded):
        return True
    return isinstance(error, psycopg.Error) and (
        (error.sqlstate or "").startswith("P0") or error.diag.source_function == "exec_stmt_raise"
    )


def _parse_connection_string(text: str) -> dict[str, Any]:
    """Accept libpq's URLs and keywords, and SQLAlchemy's URLs, which may name a driver and have / in the password."""
    if url := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://([^:/@]*):([^@]*)(@.*)", text):
        text = f"postgresql://{url[1]}:{quote(url[2], safe='%')}{url[3]}"
    try:
        parameters = conninfo_to_dict(re.sub(r"^postgresql\+\w+:", "postgresql:", text))
    except psycopg.ProgrammingError:
        raise make_location_error() from None
    # In a malformed URL, part of the password would be taken for the host or the port, which messages show.
    host, port, database = (str(parameters.get(key, "")) for key in ("host", "port", "dbname"))
    if "@" in host + database or not re.fullmatch(r"[\d,]*", port):
        raise make_location_error()
    return parameters
