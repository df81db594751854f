"""The JSON bodies of MLflow, SageMaker and Vertex AI, decoded to rows of the model's fields."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from logitserve.app.codecs.json_text import parse_json
from logitserve.app.codecs.query import RowOptions
from logitserve.exceptions import InputError, LimitExceededError, Problem
from logitserve.messages import Message
from logitserve.model.features import Feature
from logitserve.model.names import format_list, normalize_name, truncate_text
from logitserve.options import parse_options
from logitserve.tables.limits import MAX_COLUMNS

_ROW_KEYS = ("instances", "inputs", "dataframe_records", "dataframe_split")
_OPTION_KEYS = ("params", "parameters")  # of MLflow, and of Vertex AI
_DEFAULT_OPTIONS = RowOptions()
_MAX_NAME_LENGTH = 300
_MAX_SMALL_BYTES = 8 << 10


class Payload:
    """A JSON body. Parsed, it can take twenty times its size, so all but a small one is parsed again when needed."""

    __slots__ = ("_data", "_text", "is_small", "key", "options")

    def __init__(self, text: bytes) -> None:
        self._text, self.is_small = text, len(text) <= _MAX_SMALL_BYTES
        self.key, data, self.options = _split_document(parse_json(text))
        self._data = data if self.is_small else None

    def load_data(self) -> Any:
        """The value of `key`, which holds the rows."""
        return self._data if self.is_small else parse_json(self._text)[self.key]


def _split_document(document: object) -> tuple[str, Any, RowOptions]:
    """The key that holds the rows, its value, and the options."""
    keys = [key for key in document if key not in _OPTION_KEYS] if isinstance(document, dict) else []
    if not isinstance(document, dict) or len(keys) != 1 or keys[0] not in _ROW_KEYS:
        raise InputError(f"The body must be a JSON object with exactly one of: {', '.join(_ROW_KEYS)}.")
    given: dict[str, Any] = {}
    for key in _OPTION_KEYS:
        if (values := document.get(key)) is not None:
            if not isinstance(values, dict):
                raise _make_shape_error(key, "an object of options")
            given |= values
    return keys[0], document[keys[0]], parse_options(given, RowOptions)[0] if given else _DEFAULT_OPTIONS


class RowConverter:
    """Columns match a field's name or label, as in a DataFrame, and other columns are ignored."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = [feature.name for feature in features]
        self._field_set = frozenset(self._fields)
        self._aliases = {normalize_name(feature.label): feature.name for feature in features}
        self._aliases |= {normalize_name(name): name for name in self._fields} | {"id": "id"}
        self._find_field = lru_cache(1024)(self._find_alias)

    def convert(self, payload: Payload) -> tuple[int, Iterator[dict[str, Any]]]:
        """The number of rows, and the rows."""
        key, data, columns = payload.key, payload.load_data(), None
        if key == "dataframe_split":
            if not isinstance(data, dict) or not isinstance(columns := data.get("columns"), list | None):
                raise _make_shape_error(key, 'an object with the arrays "columns" and "data"')
            data = data.get("data")
        elif isinstance(data, dict):
            columns, data = list(data), _transpose_columns(key, data)
        if not isinstance(data, list):
            raise _make_shape_error(key, "an array of rows")
        # A DataFrame with no names numbers its columns.
        is_named = columns is not None and columns != list(range(len(columns)))
        names = self._match_names(columns) if columns and is_named else self._fields
        return len(data), (
            self._convert_object(row) if isinstance(row, dict) else _convert_array(row, names, index)
            for index, row in enumerate(data)
        )

    def _convert_object(self, row: dict[str, Any]) -> dict[str, Any]:
        if row.keys() == self._field_set:
            return row
        return {name: value for name, value in zip(self._match_names(list(row)), row.values(), strict=True) if name}

    def _match_names(self, columns: list[Any]) -> list[str]:
        """The field of each column, or an empty string."""
        if len(columns) > MAX_COLUMNS:
            raise LimitExceededError(f"A row has over {MAX_COLUMNS:,} columns.")
        names = [self._find_field(str(column)[:_MAX_NAME_LENGTH]) for column in columns]
        if len(set(names) - {""}) < len(names) - names.count(""):
            repeated = next(name for name in names if name and names.count(name) > 1)
            duplicates = [str(column) for column, name in zip(columns, names, strict=True) if name == repeated]
            raise InputError(f"The columns {format_list(duplicates)} all name the field {repeated}.")
        return names

    def _find_alias(self, column: str) -> str:
        return self._aliases.get(normalize_name(column), "")


def _convert_array(row: object, names: Sequence[str], index: int) -> dict[str, Any]:
    cells = row if isinstance(row, list | tuple) else [row]
    if len(cells) != len(names):
        message = (
            f"The row has {len(cells):,} values, expected {len(names):,}: {format_list(list(filter(None, names)))}."
        )
        raise InputError(Problem(Message(message), "row_length", (index,)))
    return {name: cell for name, cell in zip(names, cells, strict=True) if name}


def _transpose_columns(key: str, columns: Mapping[str, Any]) -> list[Any]:
    """The rows of an object that holds an array for each column, or else one row's values."""
    if not any(isinstance(column, list) for column in columns.values()):
        return [list(columns.values())]
    try:
        return list(zip(*(column if isinstance(column, list) else [] for column in columns.values()), strict=True))
    except ValueError:
        raise _make_shape_error(key, "an object of arrays of equal length") from None


def _make_shape_error(key: str, expectation: str) -> InputError:
    return InputError(Problem(Message(f"{truncate_text(key)} must be {expectation}."), "value_error", (key,)))
