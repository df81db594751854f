"""What a database must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import Any

import sqlalchemy as sa

from logitserve.exceptions import StorageError

type Rows = Sequence[tuple[Any, ...]]

_ROWS_PER_STATEMENT = 250


class Backend(ABC):
    location: str  # without a password
    engine: sa.Engine
    placeholder: str
    time_placeholder: str  # for a time that is passed as text

    def execute_values(
        self, connection: sa.Connection, statement: str, rows: Rows, row_template: str | None = None
    ) -> Iterator[sa.CursorResult[*tuple[Any, ...]]]:
        """Execute `statement` for slices of `rows`, which replace its `{values}`.

        `executemany` would reacquire the GIL for each row, and SQLAlchemy's handling of a parameter takes longer
        than the writing of a row.
        """
        for batch in batched(rows, _ROWS_PER_STATEMENT, strict=False):
            template = row_template or ",".join([self.placeholder] * len(batch[0]))
            values = ",".join([f"({template})"] * len(batch))
            yield connection.exec_driver_sql(statement.format(values=values), tuple(chain.from_iterable(batch)))

    def write_values(self, connection: sa.Connection, statement: str, rows: Rows) -> int:
        """As `execute_values`. Return the number of rows that changed."""
        return sum(result.rowcount for result in self.execute_values(connection, statement, rows))

    def insert_rows(self, connection: sa.Connection, target: str, rows: Rows) -> None:
        self.write_values(connection, f"INSERT INTO {target} VALUES {{values}}", rows)

    @abstractmethod
    def lock_schema(self, connection: sa.Connection) -> None:
        """Exclude other processes that would create or migrate the tables, until the transaction ends."""

    @abstractmethod
    def replace_primary_key(self, connection: sa.Connection, table: sa.Table) -> None:
        """Give the stored table, which has the columns of `table`, its primary key too."""

    @abstractmethod
    def handle_error(self, error: Exception) -> StorageError:
        """Recover from a driver's `error`, and return the error to raise."""

    @abstractmethod
    def check_storage(self, *, create: bool) -> None:
        """Raise if `location` no longer names the storage that is open."""

    @abstractmethod
    def follow_moved_storage(self) -> bool:
        """From now on, write to the open storage wherever it is. Return whether it has moved."""

    @abstractmethod
    def set_timeout(self, connection: sa.Connection, seconds: int) -> None:
        """Limit each statement of the transaction."""

    @abstractmethod
    def finish_setup(self, connection: sa.Connection) -> None:
        """Apply the settings that a writer needs, outside any transaction."""

    @abstractmethod
    def erase_deleted_rows(self) -> None:
        """Remove deleted rows from the files."""

    def close(self) -> None:
        self.engine.dispose()
