"""JSON rows into `values`. The decoder checks names and JSON types; the values are the validator's to check."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import iadd
from types import GenericAlias
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from logitserve.app.codecs.json_text import BYTE_ORDER_MARK, MAX_ELEMENT_BYTES, parse_json
from logitserve.exceptions import LimitExceededError
from logitserve.model.features import Date, Feature, Floats
from logitserve.protocol import RowId

MAX_ID = 2**63 - 1
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_ISO_DAY_LENGTH = len("2001-12-31")
_MAX_CACHED_DAY_COUNT = 10_000  # about 1 MB for each field
_ID_TYPE: Any = (
    str
    | Annotated[int, msgspec.Meta(ge=-MAX_ID, le=MAX_ID)]
    | Annotated[float, msgspec.Meta(gt=-MAX_ID, lt=MAX_ID, multiple_of=1)]
)

type Row = tuple[Any, ...]  # the JSON value of each feature, then the id or None


class MalformedRow(tuple[Any, ...]):
    """Stands for a row with a wrong name or type. Its cells are infinite, so the validator rejects it."""

    document: object


class ValueMap(dict[object, float]):
    """`Feature.decode_json`, with the usual values computed in advance."""

    def __init__(self, feature: Feature) -> None:
        self._decode = feature.decode_json
        super().__init__({value: feature.decode_json(value) for value in (None, *feature.list_json_values())})

    def __missing__(self, value: object) -> float:
        return self._decode(value)


class CachingValueMap(ValueMap):
    """For dates without a time, which repeat from row to row: each is decoded once."""

    def __missing__(self, value: object) -> float:
        seconds = self._decode(value)
        if isinstance(value, str) and len(value) == _ISO_DAY_LENGTH and len(self) < _MAX_CACHED_DAY_COUNT:
            self[value] = seconds
        return seconds


class RowDecoder:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._names = [feature.name for feature in features]
        self.value_maps = {i: _create_value_map(f) for i, f in enumerate(features) if not f.is_number}
        self._nullable_numbers = [i for i, f in enumerate(features) if f.nullable and i not in self.value_maps]
        fields = [(f"field_{i}", _get_json_type(f), msgspec.field(name=f.name)) for i, f in enumerate(features)]
        row_type = msgspec.defstruct("Row", [*fields, ("id", _ID_TYPE, None)], forbid_unknown_fields=True, gc=False)
        self._decode_row = msgspec.json.Decoder(row_type).decode
        self._decode_array = msgspec.json.Decoder(GenericAlias(list, row_type)).decode

    def decode_row(self, text: bytes, subject: str = "The body") -> Row:
        """Raises only if `text` is not JSON. `subject` names it in that error."""
        try:
            return astuple(self._decode_row(text.removeprefix(BYTE_ORDER_MARK)))
        except DECODE_ERRORS:
            if len(text) > MAX_ELEMENT_BYTES:
                raise LimitExceededError(f"{subject} is not a row, and is over {MAX_ELEMENT_BYTES:,} bytes.") from None
        document = parse_json(text, subject)
        row = MalformedRow([math.inf] * len(self._names) + [_get_id(document)])
        row.document = document
        return row

    def decode_array(self, text: bytes) -> list[Row] | None:
        """None unless every row is well formed."""
        try:
            return list(map(astuple, self._decode_array(text)))
        except DECODE_ERRORS:
            return None

    def build_values(self, rows: Sequence[Row]) -> tuple[Floats, list[RowId | None] | None]:
        """The matrix for the validator, and the ids if any row has one."""
        feature_count = len(self._names)
        cells: list[Any] = reduce(iadd, rows, [])
        ids = cells[feature_count :: feature_count + 1]
        del cells[feature_count :: feature_count + 1]
        for index, value_map in self.value_maps.items():
            cells[index::feature_count] = map(value_map.__getitem__, cells[index::feature_count])
        for index in self._nullable_numbers:
            cells[index::feature_count] = [math.nan if cell is None else cell for cell in cells[index::feature_count]]
        return pack_floats(cells).reshape(-1, feature_count), None if ids.count(None) == len(ids) else ids


def pack_floats(numbers: list[float | None]) -> Floats:
    """With NaN for None. `struct` takes a third of numpy's time, but takes no None."""
    try:
        return np.frombuffer(_get_packer(len(numbers))(*numbers))
    except struct.error:
        return np.array(numbers, dtype=float)


@lru_cache(256)
def _get_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _create_value_map(feature: Feature) -> ValueMap:
    return CachingValueMap(feature) if isinstance(feature, Date) and not feature.has_time else ValueMap(feature)


def _get_id(document: object) -> RowId | None:
    """None if the row has no valid id."""
    if not isinstance(document, dict) or "id" not in document:
        return None
    try:
        row_id: RowId = msgspec.convert(document["id"], _ID_TYPE)
    except msgspec.ValidationError:
        return None
    return row_id


def _get_json_type(feature: Feature) -> Any:
    return feature.json_type | None if feature.nullable else feature.json_type
