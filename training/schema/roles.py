"""The column that each option names."""

from collections import Counter
from dataclasses import dataclass

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.options import make_option_error
from logitserve.tables.table import Table
from logitserve.training.schema.options import ColumnOptions


@dataclass(frozen=True)
class Roles:
    """Column indices."""

    target: int
    id: int | None
    count: int | None
    weight: int | None
    time: int | None
    drop: set[int]
    keep: set[int]
    category: set[int]
    references: dict[int, str]

    def is_reserved(self, index: int) -> bool:
        """Whether the column has another role than that of a feature. The time may be kept as both."""
        is_time = index == self.time and index not in self.keep | self.category
        return is_time or index in (self.target, self.id, self.count, self.weight)


def resolve_roles(table: Table, options: ColumnOptions, target: int) -> Roles:
    def find_column(option: str) -> int | None:
        name = getattr(options, option)
        return None if name is None else table.require_column(name, option)

    def find_columns(option: str) -> set[int]:
        return {table.require_column(name, option) for name in getattr(options, option)}

    roles = Roles(
        target=target,
        id=find_column("id"),
        count=find_column("count"),
        weight=find_column("weight"),
        time=find_column("time"),
        drop=find_columns("drop"),
        keep=find_columns("keep"),
        category=find_columns("category"),
        references=dict(_parse_reference(table, reference) for reference in options.reference),
    )
    role_counts = Counter(index for index in (target, roles.id, roles.count, roles.weight, roles.time))
    conflicts = {index for index, count in role_counts.items() if index is not None and count > 1}
    conflicts |= roles.drop & {target, *roles.keep, *roles.category, *roles.references}
    if conflicts:
        name = (table.names or [])[min(conflicts)]
        raise InputError(f"The options disagree about {name}: they give it two roles. Remove one of them.")
    return roles


def _parse_reference(table: Table, reference: str) -> tuple[int, str]:
    """Both a column's name and a level may hold an equals sign."""
    splits = [(reference[:i], reference[i + 1 :]) for i, character in enumerate(reference) if character == "="]
    if not splits:
        raise make_option_error("reference", t"{Option('reference', reference)} must have the form COLUMN=LEVEL.")
    name, level = next((split for split in reversed(splits) if table.find_column(split[0]) is not None), splits[0])
    return table.require_column(name, "reference"), level
