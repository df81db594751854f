"""An open table: its header, and its rows as typed record batches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple, Self

import polars as pl

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.features import Booleans
from logitserve.model.names import format_list, normalize_name
from logitserve.tables.cells import cast_column, find_common_dtype, make_null_text
from logitserve.tables.decoder import Decoder
from logitserve.tables.partitions import Batches

_BATCH_CELL_COUNT = 1 << 21
_MAX_BATCH_ROW_COUNT = 1 << 17


def choose_batch_size(column_count: int) -> int:
    """The number of rows in a batch."""
    return min(_MAX_BATCH_ROW_COUNT, _BATCH_CELL_COUNT // max(1, column_count))


def slice_batches(row_count: int, column_count: int) -> list[slice]:
    """The rows of each batch. There is at least one."""
    size = choose_batch_size(column_count)
    return [slice(start, start + size) for start in range(0, max(1, row_count), size)]


@dataclass(frozen=True)
class RecordBatch:
    """Consecutive rows. The columns of `frame` are named "0", "1", ..., and may have any dtype."""

    frame: pl.DataFrame
    source: str
    positions: range | pl.Series  # each row's line in a file of text, or else its row number
    parse_errors: pl.Series | None = None
    position_name: str = "row"

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def nbytes(self) -> int:
        """polars' estimate leaves out the 16-byte view of each string."""
        return int(self.frame.estimated_size()) + 16 * len(self) * self.frame.dtypes.count(pl.String())

    @property
    def lines(self) -> pl.Series:
        if isinstance(self.positions, range):
            return pl.int_range(self.positions.start, self.positions.stop, eager=True)
        return self.positions

    @property
    def errors(self) -> pl.Series:
        """Null, except for a row that did not parse."""
        return make_null_text(len(self)) if self.parse_errors is None else self.parse_errors

    def get_column(self, index: int) -> pl.Series:
        return self.frame.to_series(index)

    def locate(self, row_index: int) -> str:
        return f"{self.source}, {self.position_name} {self.positions[int(row_index)]}"

    def filter(self, mask: Booleans | pl.Series) -> Self:
        mask = pl.Series(mask)
        errors = None if self.parse_errors is None else self.parse_errors.filter(mask)
        return type(self)(self.frame.filter(mask), self.source, self.lines.filter(mask), errors, self.position_name)

    def split(self) -> list[Self]:
        """Return at least one batch, each of at most the usual size."""
        if len(self) <= choose_batch_size(self.frame.width):
            return [self]
        return [
            replace(
                self,
                frame=self.frame[rows],
                positions=self.positions[rows],
                parse_errors=None if self.parse_errors is None else self.parse_errors[rows],
            )
            for rows in slice_batches(*self.frame.shape)
        ]

    def cast(self, dtypes: Sequence[pl.DataType]) -> Self:
        return replace(self, frame=build_frame(map(cast_column, self.frame, dtypes, strict=True)))

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        parts = list(batches)
        dtypes = list(map(find_common_dtype, zip(*(part.frame.dtypes for part in parts), strict=True)))
        frame = pl.concat([part.cast(dtypes).frame for part in parts])
        lines, errors = pl.concat([part.lines for part in parts]), pl.concat([part.errors for part in parts])
        return cls(frame, parts[0].source, lines, errors, parts[0].position_name)


def build_frame(columns: Iterable[pl.Series], names: Iterable[str] | None = None) -> pl.DataFrame:
    """By default, a frame for a record batch. `hstack` takes a quarter of the time that the constructor does."""
    named = list(map(pl.Series.alias, columns, map(str, count()) if names is None else names, strict=False))
    return named[0].to_frame().hstack(named[1:], in_place=True) if named else pl.DataFrame()


class Declaration(NamedTuple):
    """What a file states about a column. Training takes these as the defaults for its keys in the config."""

    label: str | None = None
    type: Literal["number", "category"] | None = None


@dataclass
class Contents:
    """What a reader finds in one source. A partition is an iterable of at least one batch."""

    header: list[str] | None  # as typed
    first_batch: RecordBatch | None  # None if it has not been read yet
    partitions: Sequence[Iterable[RecordBatch]]
    row_count: int | None = None  # an estimate, for the progress bar
    is_streamed: bool = False  # whether its one partition can be iterated only once
    is_in_memory: bool = False
    is_local: bool = False  # whether only this process can read its partitions
    dtypes: list[pl.DataType] | None = None  # if the format declares them
    delimiter: str | None = None
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    notes: list[MessageLike] = field(default_factory=list)
    declarations: dict[int, Declaration] = field(default_factory=dict)  # by column index

    @classmethod
    def from_batch(cls, header: list[str] | None, whole: RecordBatch) -> Self:
        """Return the contents of a table that is in memory."""
        batches = whole.split()
        return cls(header, batches[0], [[batch] for batch in batches], len(whole), is_in_memory=True)

    @cached_property
    def head(self) -> RecordBatch:
        return next(iter(self.partitions[0])) if self.first_batch is None else self.first_batch


@dataclass
class Table:
    source: str  # its name in messages
    header: list[str] | None  # as typed
    names: list[str] | None  # after the option `map`
    decoder: Decoder
    head: RecordBatch  # the first batch, to look ahead
    batches: Batches[RecordBatch]
    absent: Sequence[str] = ()  # the option
    percent: Sequence[str] = ()  # the option
    delimiter: str | None = None
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    notes: list[MessageLike] = field(default_factory=list)
    declarations: dict[int, Declaration] = field(default_factory=dict)  # by column index

    @property
    def column_count(self) -> int:
        return self.head.frame.width

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names or []):
            indices.setdefault(normalize_name(name) or name, []).append(index)
        for index, (label, _) in self.declarations.items():
            if label:
                indices.setdefault(normalize_name(label), [index])
        return indices

    def find_column(self, name: str) -> int | None:
        """The column of this name or declared label, whatever its letter case, spacing or punctuation."""
        if self.names is None:
            return None
        found = self._indices.get(normalize_name(name) or name, [])
        if len(found) > 1:
            columns = " and ".join(f'{index + 1} ("{self.names[index]}")' for index in found[:2])
            option = Option("map", f"#{found[0] + 1}={name}")
            message = t"{self.source}: columns {columns} have the same name. Rename one, or choose one: {option}"
            raise self.make_error(message, "duplicate_columns", name=name, columns=[index + 1 for index in found])
        return found[0] if found else None

    def require_column(self, name: str, option: str) -> int:
        """The column `name`, which is the value of `option`. An exact name wins: `Net Pay` may be beside `net_pay`."""
        if self.names is None:
            raise self.make_error(
                t"{self.source} has no header row to find {name!r} in. "
                t"Name its {self.column_count} columns with {Option('columns', 'a,b,c')}.",
                "no_header",
                column_count=self.column_count,
                fields=[name],
            )
        if self.names.count(name) == 1:
            return self.names.index(name)
        if (index := self.find_column(name)) is None:
            raise self.make_error(
                t"{self.source} has no column {name!r} for {Option(option)}. It has: {format_list(self.names, 40)}.",
                "unknown_column",
                name=name,
            )
        return index

    def make_error(self, message: MessageLike, problem_type: str, **context: Any) -> InputError:
        """An error about the columns. Its context also has the header, and a workbook's sheets."""
        context["found"] = [name.strip() for name in self.header or []]
        if self.sheet is not None:
            context |= {"sheet": self.sheet, "sheets": self.sheets}
        return InputError(Problem(Message(message), problem_type, context=context))
