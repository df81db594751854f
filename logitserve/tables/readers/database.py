"""The result of a SQL query, which is read once, through a server-side cursor where the driver has one."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from logitserve.exceptions import InputError, StorageError
from logitserve.messages import Option
from logitserve.tables.cells import MAX_EXACT_INTEGER, build_column
from logitserve.tables.limits import check_column_count
from logitserve.tables.table import Contents, RecordBatch, build_frame, choose_batch_size

_FETCH_ROW_COUNT = 2_000
_VARIABLE = re.compile(r"\$\{(\w+)}")


def read_query(location: str, query: str | None, resources: ExitStack) -> tuple[str, Contents]:
    """Return the database's name for messages, and the rows. The transaction is never committed."""
    url = _parse_url(location)
    source = f"The query on {url.database or url.get_backend_name()}"  # A password may be in other parts of the URL.
    if query is None:
        raise InputError(t"To read from a database, pass {Option('query', 'SELECT * FROM customers')}.")
    with _convert_errors(source):
        connection = resources.enter_context(sa.create_engine(url, poolclass=sa.NullPool).connect())
        if url.get_backend_name() == "sqlite":  # Its driver would commit a DROP at once.
            connection.exec_driver_sql("PRAGMA query_only = ON")
        settings = {"yield_per": _FETCH_ROW_COUNT, "no_parameters": True}  # The query may hold % and :name.
        result = resources.enter_context(connection.exec_driver_sql(query, execution_options=settings))
        names = list(result.keys())
    check_column_count(len(names), source)
    batches = _iterate_batches(result, len(names), source)
    head = next(batches)
    return source, Contents(names, head, [chain([head], batches)], is_streamed=True, is_local=True)


def _parse_url(location: str) -> sa.URL:
    """A password of the form ${NAME} is taken from that environment variable."""
    try:
        url = sa.make_url(location)
    except sa.exc.ArgumentError, ValueError:
        url = None
    # After a second @, the rest of the password would be taken for the host, which the driver's errors show.
    if url is None or "@" in f"{url.host}{url.database if url.host else ''}":
        raise InputError(
            "The URL must be of the form postgresql://USER:PASSWORD@HOST:5432/DATABASE or sqlite:///FILE, with any @ "
            "in the password written as %40."
        )
    if url.get_backend_name() == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
        raise InputError(f"Cannot read {url.database}: there is no such SQLite file.")  # Connecting would create it.
    if variable := _VARIABLE.fullmatch(url.password or ""):
        if variable[1] not in os.environ:
            raise InputError(f"The environment variable {variable[1]}, which the URL names, is not set.")
        url = url.set(password=os.environ[variable[1]])
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


@contextmanager
def _convert_errors(source: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = "logitserve[postgresql]" if error.name == "psycopg" else error.name
        raise InputError(f"{source} needs a database driver. Install {package}.") from None
    except sa.exc.NoSuchModuleError:
        raise InputError(
            "The URL names no database that SQLAlchemy knows. Install its dialect; or, for a file, download it first."
        ) from None
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error.args[0]).strip().partition("\n")[0]
        raise StorageError(f"{source} failed: {cause.rstrip('.')}.") from None


def _iterate_batches(result: sa.CursorResult[Any], column_count: int, source: str) -> Iterator[RecordBatch]:
    start, size = 1, choose_batch_size(column_count)
    with _convert_errors(source):
        while (rows := result.fetchmany(size)) or start == 1:
            columns = zip(*rows, strict=True) if rows else [()] * column_count
            yield RecordBatch(build_frame(map(_convert_cells, columns)), source, range(start, start + len(rows)))
            start += size


def _convert_cells(cells: Sequence[Any]) -> pl.Series:
    """Each value of NUMERIC has a scale of its own, so it becomes a float, unless it is a long id."""
    if Decimal in map(type, cells):
        cells = [_convert_decimal(cell) if isinstance(cell, Decimal) else cell for cell in cells]
    return build_column(cells)


def _convert_decimal(value: Decimal) -> float | str:
    return str(value) if value.is_finite() and abs(value) > MAX_EXACT_INTEGER else float(value)
