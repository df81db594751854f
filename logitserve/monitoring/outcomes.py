"""Outcomes as users send them, in JSON or a file, checked against a model's classes."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.ids import find_id_column, normalize_id, normalize_text
from logitserve.model.names import format_list, normalize_level, truncate_text
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions

if TYPE_CHECKING:
    from logitserve.tables.table import Table

_MAX_ERROR_COUNT = 10
_MAX_EXACT_FLOAT = 2**53


class OutcomeCollector:
    """A row that is invalid fails alone. Of several rows with one id, the last counts."""

    def __init__(self, model: ModelArtifact) -> None:
        self.outcomes: dict[str, str] = {}  # the class of each id
        self._model = model
        self.stored_count = self.failed_count = 0
        self.errors: list[str] = []  # of the first rows that failed
        classes = {
            normalize_level(label): normalize_text(name)
            for spelling in reversed([model.classes, *model.spellings])
            for label, name in zip(spelling, model.classes, strict=True)
        }
        self._find_class = cache(lambda label: classes.get(normalize_level(label)))

    def add_json(self, rows: object, limits: Limits) -> None:
        if not isinstance(rows, list):
            raise InputError(Problem(Message('Outcomes are a JSON array: [{"id": ..., "outcome": ...}].'), "list_type"))
        limits.check_shape(len(rows), 2)
        for index, row in enumerate(rows):
            locate = partial("Index {}".format, index)
            if not isinstance(row, dict) or not _is_id(row.get("id")):
                self._add_error(locate, "a row must be an object whose id is a string or an integer.")
            else:
                self._add_row(locate, row["id"], "" if row.get("outcome") is None else str(row["outcome"]))

    def add_file(self, content: bytes, options: ReadOptions, limits: Limits) -> None:
        from logitserve.tables.cells import format_text  # A service that only ever sees JSON does not load polars.
        from logitserve.tables.ids import read_ids
        from logitserve.tables.sources import open_table

        target, id_columns = self._model.target, self._model.id_columns
        with open_table(content, options, ["id", "outcome", target, *id_columns], limits=limits) as table:
            id_index, outcome_index = find_outcome_columns(table, target, id_columns)
            for batch in table.batches:
                ids, labels = read_ids(batch.get_column(id_index)), format_text(batch.get_column(outcome_index))
                for index, (id_, label, error) in enumerate(zip(ids, labels, batch.errors.to_list(), strict=True)):
                    if error:
                        self._add_error(partial(batch.locate, index), error)
                    else:
                        self._add_row(partial(batch.locate, index), id_, label)

    def _add_row(self, locate: Callable[[], str], id_: str | float | None, label: str) -> None:
        stored_id, name = normalize_id(id_), self._find_class(label)
        if stored_id is None:
            self._add_error(locate, "the id is empty.")
        elif name is None:
            found = repr(truncate_text(label)) if label.strip() else "missing"
            self._add_error(locate, f"the outcome is {found}, but must be one of: {format_list(self._model.classes)}.")
        else:
            self.outcomes[stored_id] = name
            self.stored_count += 1

    def _add_error(self, locate: Callable[[], str], reason: str) -> None:
        self.failed_count += 1
        if len(self.errors) < _MAX_ERROR_COUNT:
            self.errors.append(f"{locate()}: {reason}")


def find_outcome_columns(table: Table, target: str, id_columns: Sequence[str]) -> tuple[int, int]:
    """The indices of the id and the outcome. The id is found as in a file that is scored, so that the two match."""
    outcome_index = table.find_column("outcome")
    if outcome_index is None:
        outcome_index = table.find_column(target)
    names = table.names or []
    id_index = find_id_column(names, [i for i in range(len(names)) if i != outcome_index], [*id_columns, "id"])
    if id_index is None or outcome_index is None:
        missing = "outcome" if outcome_index is None else "id"
        remedy = Option("map", f"COLUMN={missing}") if names else Option("columns", "id,outcome")
        raise table.make_error(
            t"{table.source} needs the columns id and outcome, but has: {format_list(names) or 'no header'}. "
            t"Name them so, or pass {remedy}.",
            "unknown_column",
            name=missing,
        )
    return id_index, outcome_index


def _is_id(value: object) -> bool:
    if type(value) is float:
        return abs(value) <= _MAX_EXACT_FLOAT and value.is_integer()
    return type(value) in (str, int)
