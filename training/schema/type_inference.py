"""A dataset from any table: the features are whatever its columns turn out to be.

Each step is one pass over the batches: profile the columns, count the levels, decode the rows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option, join_messages
from logitserve.model.features import Category, Feature, Number
from logitserve.model.ids import is_id_name
from logitserve.model.names import format_list, format_row_count
from logitserve.tables.decoder import format_text
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data.dataset import Dataset, add_lists
from logitserve.training.schema.assembly import build_dataset, decode_table
from logitserve.training.schema.checks import find_problems
from logitserve.training.schema.classes import infer_classes, list_spellings
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.columns import ColumnType, check_frequency_column, infer_column_type, make_column_error
from logitserve.training.schema.ids import select_ids
from logitserve.training.schema.levels import MIN_LEVEL_ROWS, LevelCounts, build_category
from logitserve.training.schema.options import ColumnOptions
from logitserve.training.schema.roles import Roles, resolve_roles
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.table_profile import TableProfile, profile_table


@dataclass
class _Findings:
    """Problems are collected, so that one error lists every ambiguous column."""

    notes: list[MessageLike] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @contextmanager
    def collect_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.problems

    def exclude(self, label: str, reason: MessageLike) -> None:
        self.notes.append(Message(t"Left out {label}: {reason}."))


def infer_dataset(
    table: Table, options: ColumnOptions, missing: Sequence[str] = (), served: Sequence[Feature] = (), seed: int = 0
) -> Dataset:
    """`missing` are the user's spellings of a missing value, and `served` the features of the served version."""
    roles = resolve_roles(table, options, table.require_column(options.target or "", "target"))
    names = table.names or []
    find_classes = partial(
        infer_classes,
        names[roles.target],
        missing=table.decoder.missing,
        positive=options.positive,
        keep=roles.target in roles.keep,
    )
    profile = profile_table(table, roles, find_classes, seed)
    findings = _Findings(list(profile.notes))
    types = _infer_types(profile.columns, roles, findings)
    ids = {index: profile.columns[index] for index, type_ in types.items() if type_.kind == "id"}
    rows = profile.rows
    with findings.collect_problems():
        rows = select_ids(table, rows, ids)
    features = _build_features(table, rows, profile, types, missing, {f.name: f for f in served}, findings)
    if not features and findings.problems:
        raise InputError(*findings.problems)
    if not features:
        summary = join_messages(" ", ["No column is left to learn from.", *findings.notes[:20]])
        raise InputError(t"{summary} Overrule with {Option('keep')}.")

    rows = replace(rows, features=features)
    decoded = decode_table(table, rows)
    if problems := findings.problems + find_problems(table, rows, decoded.sample, decoded.totals):
        raise InputError(*problems)
    dataset = build_dataset(rows, decoded, findings.notes)
    return replace(
        dataset,
        spellings=list_spellings(dataset.classes),
        id_columns=dataset.id_columns or sorted((names[index] for index in ids), key=_rank_id_name)[:1],
        is_clustered=any(profile.columns[index].repeats or roles.count is not None for index in rows.id_indices),
    )


def _rank_id_name(name: str) -> tuple[bool, bool]:
    """`customer_id` identifies a row in later tables better than `row_id` or an address does."""
    return not is_id_name(name), "row" in name.lower()


def _infer_types(columns: Sequence[ColumnProfile], roles: Roles, findings: _Findings) -> dict[int, ColumnType]:
    types = {}
    for index, column in enumerate(columns):
        if roles.is_reserved(index) or not (column.label or len(column.texts)):
            continue
        if index in roles.drop:
            findings.exclude(column.label, t"you passed {Option('drop')}")
            continue
        with findings.collect_problems():
            types[index] = infer_column_type(column, keep=index in roles.keep, category=index in roles.category)
            if types[index].kind in ("id", "excluded"):
                findings.exclude(column.label or f"column {index + 1}", types[index].reason)
    used = [index for index, type_ in types.items() if type_.kind in ("number", "category")]
    if roles.count is None and roles.weight is None:
        for index in sorted(set(used) - roles.keep - roles.category):
            with findings.collect_problems():
                check_frequency_column(columns[index], (columns[i] for i in [roles.target, *used] if i != index))
    return types


def _build_features(
    table: Table,
    rows: RowDecoder,
    profile: TableProfile,
    types: Mapping[int, ColumnType],
    missing: Sequence[str],
    served: Mapping[str, Feature],
    findings: _Findings,
) -> dict[int, Feature]:
    """A retrain inherits nullability and pooling, so that one blank fewer does not break callers."""
    categories = [index for index, type_ in types.items() if type_.kind == "category"]
    level_counts = dict(zip(categories, _count_levels(table, rows, categories), strict=True))
    features: dict[int, Feature] = {}
    for index, type_ in types.items():
        column = profile.columns[index]
        feature: Feature | None = None
        previous = served.get(column.name)
        if type_.kind == "number":
            feature = Number(name=column.name, label=column.label, missing=list(missing), unit=column.unit)
        elif type_.kind == "category":
            pooled = isinstance(previous, Category) and previous.pooled
            feature = _build_category(column.label, index, level_counts[index], rows.roles, missing, pooled, findings)
        if feature is not None:
            if type_.reason:
                findings.notes.append(f"Read {column.label} as a category: {type_.reason}.")
            features[index] = feature.model_copy(update={"nullable": previous is not None and previous.nullable})
    for index, level in rows.roles.references.items():
        with findings.collect_problems():
            features[index] = _set_reference(rows.names[index], features.get(index), level)
    return features


def _count_levels(table: Table, rows: RowDecoder, indices: Sequence[int]) -> list[LevelCounts]:
    count = partial(_count_batch_levels, rows, indices)
    return table.batches.reduce(count, add_lists, description="Counting levels", uses_threads=True) if indices else []


def _count_batch_levels(rows: RowDecoder, indices: Sequence[int], records: RecordBatch) -> list[LevelCounts]:
    records = rows.select_records(records)
    batch = rows.decode(records)
    return [LevelCounts.from_column(format_text(records.get_column(index)), batch) for index in indices]


def _build_category(
    label: str, index: int, counts: LevelCounts, roles: Roles, missing: Sequence[str], pooled: bool, findings: _Findings
) -> Category | None:
    keep_rare = index in roles.category
    levels = build_category(label, counts, missing, keep=index in roles.keep, keep_rare=keep_rare, pooled=pooled)
    if isinstance(levels, Message):
        findings.exclude(label, levels)
        return None
    if levels.rare_row_count:
        outcome = "are pooled into one" if levels.feature.pooled else "count as missing"
        findings.notes.append(
            f"{label}: levels with under {MIN_LEVEL_ROWS} rows or ids are not stored, and {outcome} "
            f"({format_row_count(levels.rare_row_count)})."
        )
    return levels.feature


def _set_reference(label: str, feature: Feature | None, level: str) -> Category:
    option = Option("reference", f"{label}={level}")
    if not isinstance(feature, Category):
        message = t"{option} needs a category, which {label} is not. Pass {Option('category', label)} too."
        raise make_column_error(label, message, "invalid_reference")
    index = feature.get_index(level)
    if not math.isfinite(index) or index >= len(feature.levels):
        message = t"{option} names no stored level. The levels are: {format_list(feature.levels, 40)}."
        raise make_column_error(label, message, "invalid_reference")
    return feature.model_copy(update={"reference": feature.levels[int(index)]})
