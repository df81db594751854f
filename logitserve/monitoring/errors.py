"""Why the prediction log failed. No message holds a password or a value of a row."""

from logitserve.exceptions import OptionError, StorageError
from logitserve.messages import Option
from logitserve.options import make_option_error


class DatabaseUnavailableError(StorageError):
    """The database is down, locked, read-only or full. The same operation may succeed later."""


class RowsRejectedError(StorageError):
    """The database rejects a value, so the same rows would fail again."""


def make_location_error() -> OptionError:
    return make_option_error(
        "prediction_log",
        t"{Option('prediction_log')} must be the path of a SQLite file, or a PostgreSQL connection string such as "
        t"postgresql://USER:PASSWORD@HOST:5432/DATABASE, with any @ in the password written as %40.",
    )
