"""All that differs between SQLite and PostgreSQL."""

import re
from importlib.util import find_spec
from pathlib import Path

from logitserve.messages import Option
from logitserve.monitoring.backends.base import Backend
from logitserve.monitoring.backends.sqlite import SqliteBackend
from logitserve.options import make_option_error

_CONNECTION_STRING = re.compile(r"://|:.*@|password\s*=|^\s*(host|hostaddr|port|dbname|user|service|sslmode)\s*=")


def create_backend(location: str) -> Backend:
    """`location` is a path or a PostgreSQL connection string. It may hold a password, so no message quotes it."""
    if not _CONNECTION_STRING.search(location):
        return SqliteBackend(Path(location))
    if find_spec("psycopg") is None:
        option = Option("prediction_log")
        raise make_option_error(option.name, t"{option} needs a driver for PostgreSQL. Install logitserve[postgresql].")
    from logitserve.monitoring.backends.postgresql import PostgresqlBackend

    return PostgresqlBackend(location)
