"""Outcomes as users send them, in JSON or a file, checked against a model's classes."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import cache, partial
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.ids import find_id_column, normalize_id, normalize_text
from logitserve.model.names import format_list, normalize_level, truncate_text
from logitserve.monitoring.options import PredictedOn, parse_predicted_on
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions

if TYPE_CHECKING:
    from logitserve.tables.table import Table

_MAX_ERROR_COUNT = 10
_MAX_EXACT_FLOAT = 2**53


type Match = Literal["matched", "unmatched", "ambiguous"]
type _Locator = Callable[[], str]


class Outcome(NamedTuple):
    id: str
    label: str
    predicted_on: PredictedOn | None

    @property
    def named_day(self) -> date | None:
        return self.predicted_on if isinstance(self.predicted_on, date) else None


class OutcomeColumns(NamedTuple):
    id: int
    outcome: int
    predicted_on: int | None


class OutcomeCollector:
    """A row that is invalid fails alone. `predicted_on` applies to the rows that name no day."""

    def __init__(self, model: ModelArtifact, predicted_on: PredictedOn | None) -> None:
        self.outcomes: list[Outcome] = []
        self.failed_count = 0
        self._model, self._predicted_on = model, predicted_on
        self._origins: list[tuple[int, _Locator]] = []  # the row index and the location of each outcome
        self._errors: list[tuple[int, Message]] = []
        classes = {
            normalize_level(label): normalize_text(name)
            for spelling in reversed([model.classes, *model.spellings])
            for label, name in zip(spelling, model.classes, strict=True)
        }
        self._find_class = cache(lambda label: classes.get(normalize_level(label)))
        self._parse_day = cache(parse_predicted_on)

    def add_json(self, rows: object, limits: Limits) -> None:
        if not isinstance(rows, list):
            raise InputError(Problem(Message('Outcomes are a JSON array: [{"id": ..., "outcome": ...}].'), "list_type"))
        limits.check_shape(len(rows), 2)
        for index, row in enumerate(rows):
            locate = partial("Index {}".format, index)
            if not isinstance(row, dict) or not _is_id(row.get("id")):
                self._add_error(locate, "a row must be an object whose id is a string or an integer.")
            else:
                label, day = ("" if row.get(key) is None else str(row[key]) for key in ("outcome", "predicted_on"))
                self._add_row(locate, row["id"], label, day)

    def add_file(self, content: bytes, options: ReadOptions, limits: Limits) -> None:
        from logitserve.tables.cells import format_text  # A service that only ever sees JSON does not load polars.
        from logitserve.tables.ids import read_ids
        from logitserve.tables.sources import open_table

        target, id_columns = self._model.target, self._model.id_columns
        with open_table(content, options, list_outcome_names(self._model), limits=limits) as table:
            columns = find_outcome_columns(table, target, id_columns)
            for batch in table.batches:
                ids, labels = read_ids(batch.get_column(columns.id)), format_text(batch.get_column(columns.outcome))
                day_index = columns.predicted_on
                days = [""] * len(batch) if day_index is None else format_text(batch.get_column(day_index))
                for index, (error, *cells) in enumerate(zip(batch.errors, ids, labels, days, strict=True)):
                    if error:
                        self._add_error(partial(batch.locate, index), error)
                    else:
                        self._add_row(partial(batch.locate, index), *cells)

    def list_errors(self, matches: Sequence[Match]) -> list[Message]:
        """Return why the first rows failed. `matches` has an item for each of `outcomes`."""
        option = Option("predicted_on", "YYYY-MM-DD")
        reason = Message(
            t"the id was predicted on several days. Name the UTC day under predicted_on, or pass {option}."
        )
        ambiguous = (origin for origin, match in zip(self._origins, matches, strict=True) if match == "ambiguous")
        errors = self._errors + [
            (row, Message(t"{locate()}: {reason}")) for row, locate in islice(ambiguous, _MAX_ERROR_COUNT)
        ]
        return [message for _, message in sorted(errors, key=itemgetter(0))[:_MAX_ERROR_COUNT]]

    def _add_row(self, locate: _Locator, id_: str | float | None, label: str, day: str) -> None:
        stored_id, name = normalize_id(id_), self._find_class(label)
        if stored_id is None:
            self._add_error(locate, "the id is empty.")
        elif name is None:
            found = repr(truncate_text(label)) if label.strip() else "missing"
            self._add_error(locate, f"the outcome is {found}, but must be one of: {format_list(self._model.classes)}.")
        else:
            try:
                predicted_on = self._parse_day(day) if day.strip() else self._predicted_on
            except ValueError as error:
                self._add_error(locate, f"predicted_on is {truncate_text(day)!r}, {error}.")
                return
            self._origins.append((len(self.outcomes) + self.failed_count, locate))
            self.outcomes.append(Outcome(stored_id, name, predicted_on))

    def _add_error(self, locate: _Locator, reason: str) -> None:
        if len(self._errors) < _MAX_ERROR_COUNT:
            self._errors.append((len(self.outcomes) + self.failed_count, Message(f"{locate()}: {reason}")))
        self.failed_count += 1


def list_outcome_names(model: ModelArtifact) -> list[str]:
    """Return the names by which the header row of a file of outcomes is recognised."""
    return [*OutcomeColumns._fields, model.target, *model.id_columns]


def find_outcome_columns(table: Table, target: str, id_columns: Sequence[str]) -> OutcomeColumns:
    """The id is found as in a file that is scored, so that the two match."""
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
    return OutcomeColumns(id_index, outcome_index, table.find_column("predicted_on"))


def _is_id(value: object) -> bool:
    if type(value) is float:
        return abs(value) <= _MAX_EXACT_FLOAT and value.is_integer()
    return type(value) in (str, int)
