"""The JSON bodies of MLflow, SageMaker and Vertex AI, decoded to rows of the model's fields."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from logitserve.app.codecs.json_text import BYTE_ORDER_MARK, decode_document, parse_json
from logitserve.app.codecs.query import RowOptions
from logitserve.exceptions import InputError, LimitExceededError, Problem
from logitserve.messages import Message
from logitserve.model.features import Feature
from logitserve.model.names import format_list, normalize_name
from logitserve.options import parse_options
from logitserve.tables.limits import MAX_COLUMNS

_ROW_KEYS = ("instances", "inputs", "dataframe_records", "dataframe_split")
_OPTION_KEYS = ("params", "parameters")  # of MLflow, and of Vertex AI
_ARRAY, _LINES = "array", "lines"  # in place of a key
_DEFAULT_OPTIONS = RowOptions()
_MAX_NAME_LENGTH = 300
_ENVELOPE_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(
    msgspec.defstruct("Envelope", [(key, Raw, Raw()) for key in _ROW_KEYS + _OPTION_KEYS], forbid_unknown_fields=True)
)


class Payload(NamedTuple):
    """A body whose options are parsed, and whose rows are still text."""

    key: str
    data: bytes | Raw
    options: RowOptions = _DEFAULT_OPTIONS


def read_payload(text: bytes, *, is_lines: bool) -> Payload:
    if is_lines:
        return Payload(_LINES, text)
    if text[:1000].removeprefix(BYTE_ORDER_MARK).lstrip().startswith(b"["):
        return Payload(_ARRAY, text)
    try:
        envelope = decode_document(_ENVELOPE_DECODER, text)
        keys = [key for key in _ROW_KEYS if getattr(envelope, key)]
    except msgspec.ValidationError:
        keys = []
    if len(keys) != 1:
        raise InputError(
            f"The body must be an array of rows, or an object with exactly one of: {', '.join(_ROW_KEYS)}."
        )
    given: dict[str, Any] = {}
    for option_key in _OPTION_KEYS:
        if (raw := getattr(envelope, option_key)) and (values := parse_json(bytes(raw))) is not None:
            if not isinstance(values, dict):
                raise _make_shape_error(option_key, "an object of options")
            given |= values
    options = parse_options(given, RowOptions)[0] if given else _DEFAULT_OPTIONS
    return Payload(keys[0], getattr(envelope, keys[0]), options)


class RowConverter:
    """Columns match a field's name or label, as in a DataFrame, and other columns are ignored."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = [feature.name for feature in features]
        self._field_set = frozenset(self._fields)
        self._aliases = {normalize_name(alias): feature.name for feature in features for alias in feature.aliases}
        self._aliases |= {normalize_name(name): name for name in self._fields} | {"id": "id"}
        self._find_field = lru_cache(1024)(self._find_alias)

    def convert(self, payload: Payload) -> tuple[int, Iterator[dict[str, Any]]]:
        """Parse the rows. Return their number, or an upper bound for JSON Lines, and an object for each."""
        key, text, columns = payload.key, bytes(payload.data), None
        if key == _LINES:
            lines = (line for line in enumerate(io.BytesIO(text), 1) if not line[1].isspace())
            rows = (parse_json(line, f"Line {number}") for number, line in lines)
            return text.strip().count(b"\n") + bool(text.strip()), self._convert_rows(rows, self._fields)
        data = parse_json(text)
        if key == _ARRAY and data and len(self._fields) > 1 and not isinstance(data[0], list | dict):
            data = [data]  # SageMaker's client sends a single row as a flat array.
        elif key == "dataframe_split":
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
        return len(data), self._convert_rows(data, names)

    def _convert_rows(self, rows: Iterable[Any], names: Sequence[str]) -> Iterator[dict[str, Any]]:
        for index, row in enumerate(map(_unwrap_features, rows)):
            yield self._convert_object(row) if isinstance(row, dict) else _convert_array(row, names, index)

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


def _unwrap_features(row: Any) -> Any:
    """SageMaker's own formats wrap the array of a row."""
    match row:
        case {"features": list(cells), **others} if not others:
            return cells
        case {"data": {"features": {"values": list(cells), **others}}} if not others:  # A sparse row also has keys.
            return cells
    return row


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
    return InputError(Problem(Message(f"{key} must be {expectation}."), "value_error", (key,)))
