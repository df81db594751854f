"""SQLite, in WAL mode, so that a reader never blocks the writer.

The write-ahead log (WAL) is a second file, which stays behind when the database file is moved. So every commit is
also checkpointed: copied into the database file.
"""

import sqlite3
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from logitserve.exceptions import StorageError
from logitserve.monitoring.backends.base import Backend, Condition
from logitserve.monitoring.errors import DatabaseUnavailableError, RowsRejectedError

_OWNER_ONLY = 0o600
_LOCK_TIMEOUT_SECONDS = 10
_TRANSIENT_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class SqliteBackend(Backend):
    placeholder = "?"

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()
        self._inode: int | None = None
        self._follows_moved_file = False
        self.location = str(self._path)
        # mode=rw never creates the file, which `_create_file` does with the right permissions.
        url = sa.URL.create("sqlite", database=self._path.as_uri(), query={"mode": "rw", "uri": "true"})
        self.engine = sa.create_engine(url, connect_args={"timeout": _LOCK_TIMEOUT_SECONDS}, hide_parameters=True)
        sa.event.listen(self.engine, "do_connect", self._check_path)
        sa.event.listen(self.engine, "connect", self._configure_connection)

    def check_storage(self, *, create: bool) -> None:
        """SQLite would go on writing to a file that has been deleted, and those rows would be lost in silence."""
        if self._inode is None:
            if create and not self._path.exists():
                self._create_file()
            status = self._path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise StorageError(f"The prediction log {self.location} is not a regular file. Name a SQLite file.")
            self._inode = status.st_ino
        elif self._has_moved() and not self._follows_moved_file:
            self._flush_moved_file()
            self._check_path()

    def follow_moved_storage(self) -> bool:
        self._follows_moved_file = True
        return self._has_moved()

    def build_id_conditions(self, column: sa.ColumnElement[str], ids: Sequence[str]) -> Iterator[Condition]:
        """Each query is a scan, so there is one. As JSON, the ids are not subject to the limit on parameters."""
        yield column.in_(sa.select(sa.func.json_each(orjson.dumps(ids).decode()).table_valued("value")))

    def set_timeout(self, connection: sa.Connection, seconds: int) -> None:
        """A statement waits for nothing but a lock, which has its own timeout."""

    def lock_schema(self, connection: sa.Connection) -> None:
        """A new file would share a WAL and its index with the users of a moved file, so those two are deleted.

        Only under the lock is it certain that no replica has begun to use them for the new file.
        """
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        if not self._path.stat().st_size:
            for suffix in ("wal", "shm"):
                self._get_side_file(suffix).unlink(missing_ok=True)

    def replace_primary_key(self, connection: sa.Connection, table: sa.Table) -> None:
        """SQLite cannot alter a key, so the table is rebuilt."""
        columns = ", ".join(table.columns.keys())
        connection.exec_driver_sql(f"CREATE TABLE logitserve_copy AS SELECT {columns} FROM {table.name}")
        table.drop(connection)
        table.create(connection)
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM logitserve_copy")
        connection.exec_driver_sql("DROP TABLE logitserve_copy")

    def finish_setup(self, connection: sa.Connection) -> None:
        """SQLite gives the WAL the permissions of the database file."""
        if not self._has_moved():
            self._path.chmod(_OWNER_ONLY)

        def switch_to_wal() -> bool:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            except sa.exc.OperationalError as error:
                if _get_primary_code(error.orig) != sqlite3.SQLITE_BUSY:
                    raise
                return False
            return True

        if not _retry_until_timeout(switch_to_wal):
            raise DatabaseUnavailableError(f"The prediction log {self.location} is unavailable: database is locked.")

    def handle_error(self, error: Exception) -> StorageError:
        subject = f"The prediction log {self.location}"
        if isinstance(error, sqlite3.DataError | sqlite3.IntegrityError):  # Their messages may quote the row.
            return RowsRejectedError(f"{subject} rejected a row: {type(error).__name__}.")
        if _get_primary_code(error) in _TRANSIENT_CODES:
            return DatabaseUnavailableError(f"{subject} is unavailable: {error}.")
        return StorageError(f"{subject} cannot be used: {getattr(error, 'strerror', error)}.")

    def erase_deleted_rows(self) -> None:
        """`secure_delete` misses the copies that a page split leaves in unused space, so the file is rebuilt."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
        if not self._empty_wal():
            raise StorageError(
                f"The rows are deleted, but their bytes stay in {self.location} while another program is reading it. "
                "Close that program, and run this command again."
            )

    def close(self) -> None:
        try:
            if self._has_moved():  # SQLite's own checkpoint at closing skips such a file.
                self._flush_moved_file()
        finally:
            super().close()

    def _create_file(self) -> None:
        """SQLite would discard a WAL that it finds beside a new file."""
        wal_path = self._get_side_file("wal")
        if wal_path.exists() and wal_path.stat().st_size and not self._path.exists():
            raise StorageError(
                f"The prediction log {self.location} is absent, but {wal_path} may hold its last rows. If you moved "
                "the log to PATH, move that file to PATH-wal. Otherwise delete it."
            )
        with suppress(FileExistsError):
            self._path.touch(_OWNER_ONLY, exist_ok=False)

    def _get_side_file(self, suffix: str) -> Path:
        return Path(f"{self._path.resolve()}-{suffix}")

    def _has_moved(self) -> bool:
        try:
            return self._inode is not None and self._path.stat().st_ino != self._inode
        except OSError:
            return True

    def _check_path(self, *_: object) -> None:
        if self._has_moved():
            raise StorageError(
                f"The prediction log {self.location} was moved, deleted or replaced. Restore it, or restart."
            )

    def _flush_moved_file(self) -> None:
        """A reader may have held back the checkpoints. Only a connection that is still open reaches the file."""
        try:
            is_flushed = self._empty_wal()
        except StorageError:  # from `_check_path`, as no connection is open
            return
        if not is_flushed:
            raise StorageError(
                f"The prediction log {self.location} was moved while another program is reading it. Its last rows "
                f"are in {self._path.name}-wal: if the log is now at PATH, move that file to PATH-wal."
            )

    def _empty_wal(self) -> bool:
        """Return whether it succeeded."""
        with self.engine.connect() as connection:
            return _retry_until_timeout(
                lambda: not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
            )

    @staticmethod
    def _configure_connection(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA wal_autocheckpoint = 1")


def _get_primary_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _retry_until_timeout(attempt: Callable[[], bool]) -> bool:
    """SQLite's own timeout does not apply where a checkpoint meets another, or a switch to WAL mode meets a writer."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while not attempt():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
