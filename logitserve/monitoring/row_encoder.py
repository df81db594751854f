"""Predictions as rows of the log. Every value is made storable here, so that no database rejects a row."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import orjson

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import POOLED_LEVEL, Feature, Floats, JsonValue
from logitserve.model.ids import normalize_id, normalize_text
from logitserve.model.predictor import Predictions

LOGGED_COLUMNS = ("time", "model", "version", "id", "features", "probabilities", "prediction", "threshold", "monitored")
type LoggedRow = tuple[str, str, str, str | None, str, str, str, float | None, bool]

_ROWS_PER_SLICE = 256


def format_time(time: datetime) -> str:
    """As SQLAlchemy stores a time in SQLite."""
    return time.isoformat(" ", "microseconds")


class RowEncoder:
    """For one version of a model. It fills a template for many rows at once, in half the time of a dict a row."""

    def __init__(self, model: ModelArtifact, version: str) -> None:
        self._model = model
        self._version = version
        self._feature_template = _build_template([feature.name for feature in model.features])
        self._probability_template = _build_template(model.classes)
        self._class_texts = list(map(normalize_text, model.classes))
        self._formatters = [(i, _make_formatter(f)) for i, f in enumerate(model.features) if not f.is_number]

    def encode_rows(
        self,
        time: datetime,
        predictions: Predictions,
        ids: Sequence[str | int | None] | None,
        unseen_levels: Sequence[str],
        threshold: float | None,
        is_monitored: bool,
    ) -> Iterator[LoggedRow]:
        """`unseen_levels` has the text of each pooled cell of `predictions.values`, in row-major order."""
        timestamp = format_time(time)
        remaining_levels = map(normalize_text, unseen_levels)
        # A large batch is converted in slices, which bounds the memory and how long the GIL is held.
        for start in range(0, len(predictions.values), _ROWS_PER_SLICE):
            rows = slice(start, start + _ROWS_PER_SLICE)
            yield from zip(
                repeat(timestamp),
                repeat(self._model.name),
                repeat(self._version),
                repeat(None) if ids is None else map(normalize_id, ids[rows]),
                _fill_template(self._feature_template, self._format_cells(predictions.values[rows], remaining_levels)),
                _fill_template(self._probability_template, _format_numbers(predictions.probabilities[rows])),
                map(self._class_texts.__getitem__, predictions.predicted[rows].tolist()),
                repeat(threshold),
                repeat(is_monitored),
            )

    def _format_cells(self, values: Floats, unseen_levels: Iterator[str]) -> list[str]:
        cells, column_count = _format_numbers(values), values.shape[1]
        for index, format_cell in self._formatters:
            cells[index::column_count] = map(format_cell, cells[index::column_count])
        if self._formatters and not all(cells):  # A pooled cell is empty so far.
            return [cell or _format_json(next(unseen_levels, POOLED_LEVEL)) for cell in cells]
        return cells


class _Template(NamedTuple):
    line: str  # a JSON object with %s for each value
    value_count: int


def _build_template(keys: Sequence[str]) -> _Template:
    members = [_format_json(key).replace("%", "%%") + ":%s" for key in keys]
    return _Template("{" + ",".join(members) + "}\n", len(keys))


def _fill_template(template: _Template, cells: list[str]) -> list[str]:
    """A JSON object for each row of `cells`, which are in row-major order."""
    return (template.line * (len(cells) // template.value_count) % tuple(cells)).split("\n")[:-1]


def _format_numbers(numbers: Floats) -> list[str]:
    """The JSON of each number, in row-major order, with null for NaN."""
    return orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")


def _format_json(value: JsonValue | None) -> str:
    return orjson.dumps(value).decode()


def _make_formatter(feature: Feature) -> Callable[[str], str]:
    """From the JSON of an entry in `values` to that of the caller's value; the empty string for an unseen level."""

    @lru_cache(4096)
    def format_cell(cell: str) -> str:
        if cell == "null":
            return cell
        return "" if float(cell) == feature.unseen_index else _format_json(feature.encode_json(float(cell)))

    return format_cell
