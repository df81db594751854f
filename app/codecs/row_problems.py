"""Why JSON rows were rejected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress, count, filterfalse, islice
from typing import NamedTuple

from logitserve.app.codecs.json_decoder import MalformedRow, Row, RowDecoder
from logitserve.app.codecs.json_text import format_value
from logitserve.model.features import Feature, Floats
from logitserve.model.names import format_list, normalize_name, truncate_text
from logitserve.model.validation import Validator, describe_invalid_value
from logitserve.protocol import ProblemDetail

MAX_PROBLEMS_PER_ROW = 10

_ABSENT = object()


class RowProblem(NamedTuple):
    path: tuple[str, ...]  # the field, if the problem has one
    message: str
    type: str

    def serialize(self, *row_index: int) -> ProblemDetail:
        return {"loc": ["body", *row_index, *self.path], "msg": self.message, "type": self.type}


class RowInspector:
    def __init__(self, features: Sequence[Feature], decoder: RowDecoder, validator: Validator) -> None:
        self._features, self._decoder, self._validator = features, decoder, validator
        self._names = [feature.name for feature in features]
        self._known_names = {*self._names, "id"}
        self._name_list = format_list(self._names)
        self._describe_unknown_name = lru_cache(256)(self._make_unknown_name_problem)

    def decode_cells(self, rows: Sequence[Row]) -> tuple[list[Sequence[object]], Floats]:
        """Return each row's cells as they were sent, and their values. A malformed row is decoded cell by cell."""
        values = self._decoder.build_values(rows)[0].copy()
        cells_by_row: list[Sequence[object]] = list(rows)
        for index, row in enumerate(rows):
            if isinstance(row, MalformedRow) and isinstance(row.document, dict):
                cells_by_row[index] = cells = [row.document.get(name, _ABSENT) for name in self._names]
                values[index] = [each.decode_json(cell) for each, cell in zip(self._features, cells, strict=True)]
        return cells_by_row, values

    def find_problems(self, rows: Sequence[Row], limit: int = MAX_PROBLEMS_PER_ROW) -> list[list[RowProblem]]:
        """Up to `limit` problems for each of `rows`."""
        cells_by_row, values = self.decode_cells(rows)
        is_invalid = self._validator.validate(values)[1]
        return [
            list(islice(self._iterate_problems(*arguments), limit))
            for arguments in zip(rows, cells_by_row, values.tolist(), is_invalid.tolist(), strict=True)
        ]

    def _iterate_problems(
        self, row: Row, cells: Sequence[object], values: list[float], is_invalid: list[bool]
    ) -> Iterator[RowProblem]:
        if isinstance(row, MalformedRow):
            if not isinstance(document := row.document, dict):
                yield RowProblem((), f"A row is a JSON object with the fields {self._name_list}.", "dict_type")
                return
            for name in filterfalse(self._known_names.__contains__, document):
                yield self._describe_unknown_name(truncate_text(name))
            if "id" in document and row[-1] is None:
                message = f"id is {format_value(document['id'])}, but must be a string or a 64-bit integer."
                yield RowProblem(("id",), message, "id_type")
        for index in compress(count(), is_invalid):
            feature = self._features[index]
            if cells[index] is _ABSENT:
                expectation = f"{feature.expectation}, or null" if feature.nullable else feature.expectation
                yield RowProblem((feature.name,), f"{feature.name} is missing. It must be {expectation}.", "missing")
            else:
                message = describe_invalid_value(feature, values[index], format_value(cells[index]))
                yield RowProblem((feature.name,), message, feature.find_violation(values[index]).type)

    def _make_unknown_name_problem(self, name: str) -> RowProblem:
        key = normalize_name(name)
        similar = {field for variant in _list_deletions(key) for field in self._names_by_deletion.get(variant, ())}
        similar = {field for field in similar if normalize_name(field) == key} or similar
        advice = f"Did you mean {similar.pop()}?" if len(similar) == 1 else f"Its fields are: {self._name_list}."
        return RowProblem((name,), f"{format_value(name)} is not a field of this model. {advice}", "extra_forbidden")

    @cached_property
    def _names_by_deletion(self) -> dict[str, list[str]]:
        """Names that are one typing error apart share a key, so a lookup does not depend on the number of fields."""
        index = defaultdict(list)
        for name in self._names:
            for variant in _list_deletions(normalize_name(name)):
                index[variant].append(name)
        return index


def _list_deletions(text: str) -> set[str]:
    """`text` itself, and `text` without each of its characters."""
    return {text[:index] + text[index + 1 :] for index in range(len(text) + 1)}
