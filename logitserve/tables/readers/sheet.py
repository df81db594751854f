"""A sheet as rows of Python values. The child process imports this module, so it does not import polars."""

import re
from dataclasses import dataclass, field
from typing import Any

type Row = list[Any]
type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column), counted from 0

UNCALCULATED = "#UNCALCULATED"  # stands for a formula that has no stored result

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')


class Percent(float):
    """The fraction that a spreadsheet displays as a percentage: 0.7 for 70%."""


@dataclass
class Sheet:
    rows: list[Row]  # from cell A1, and all of one length. An empty cell is None.
    merged_ranges: list[CellRange]
    hidden_rows: list[int] = field(default_factory=list)
    uncalculated_ranges: list[CellRange] = field(default_factory=list)  # An array formula has several cells.

    @property
    def column_count(self) -> int:
        return len(self.rows[0]) if self.rows else 0

    def fill_range(self, cells: CellRange, value: object) -> None:
        """The sheet grows where the range extends beyond it."""
        (top, left), (bottom, right) = cells
        if (added_count := right + 1 - self.column_count) > 0:
            for row in self.rows:
                row += [None] * added_count
        column_count = max(self.column_count, right + 1)
        self.rows += [[None] * column_count for _ in range(bottom + 1 - len(self.rows))]
        for row in self.rows[top : bottom + 1]:
            row[left : right + 1] = [value] * (right + 1 - left)


def is_blank_row(row: Row) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def is_percent_format(code: str) -> bool:
    """A quoted or escaped percent sign is only displayed, and does not scale the value."""
    return "%" in _LITERAL.sub("", code)
