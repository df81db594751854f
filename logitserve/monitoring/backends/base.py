"""What a database must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import Any

import sqlalchemy as sa

from logitserve.exceptions import StorageError

type Condition = sa.ColumnElement[bool]
type Rows = Sequence[tuple[Any, ...]]

_ROWS_PER_STATEMENT = 250


class Backend(ABC):
    location: str  # without a password
    engine: sa.Engine
    placeholder: str

    def write_values(self, connection: sa.Connection, statement: str, rows: Rows) -> int:
        """Execute `statement` for slices of `rows`, which replace its `{values}`. Return how many rows changed.

        `executemany` would reacquire the GIL for each row, and SQLAlchemy's handling of a parameter takes longer
        than the writing of a row.
        """
        changed_count = 0
        for batch in batched(rows, _ROWS_PER_STATEMENT, strict=False):
            values = ",".join([f"({','.join([self.placeholder] * len(batch[0]))})"] * len(batch))
            parameters = tuple(chain.from_iterable(batch))
            changed_count += connection.exec_driver_sql(statement.format(values=values), parameters).rowcount
        return changed_count

    def insert_rows(self, connection: sa.Connection, target: str, rows: Rows) -> None:
        self.write_values(connection, f"INSERT INTO {target} VALUES {{values}}", rows)

    @abstractmethod
    def build_id_conditions(self, column: sa.ColumnElement[str], ids: Sequence[str]) -> Iterator[Condition]:
        """Yield conditions that together select `ids`, each for one query."""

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
