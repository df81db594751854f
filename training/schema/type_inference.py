"""A dataset from any table: the features are whatever its columns turn out to be.

Each step is one pass over the batches: profile the columns, count the levels, decode the rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option, join_messages
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Feature
from logitserve.model.ids import is_id_name
from logitserve.tables.table import Table
from logitserve.training.data.dataset import Batch, Dataset
from logitserve.training.schema.assembly import build_dataset, decode_table, group_copies
from logitserve.training.schema.checks import find_problems
from logitserve.training.schema.classes import infer_classes, list_spellings
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.columns import ColumnType, check_frequency_column, infer_column_type
from logitserve.training.schema.config import Config
from logitserve.training.schema.date_hint import suggest_dates
from logitserve.training.schema.fields import build_feature, pool_categories
from logitserve.training.schema.ids import select_ids
from logitserve.training.schema.levels import count_levels
from logitserve.training.schema.numbering import find_numbering
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.outliers import add_special_codes
from logitserve.training.schema.roles import resolve_roles
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.table_profile import profile_table


@dataclass
class Schema:
    """What inference has found. Problems are collected, so that one error lists every ambiguous column."""

    rows: RowDecoder
    columns: list[ColumnProfile]
    problems: list[Problem]
    notes: dict[int, list[MessageLike]] = field(default_factory=lambda: defaultdict(list))  # by column index
    kinds: dict[int, str] = field(default_factory=dict)  # of `ColumnType`
    dataset: Dataset | None = None  # None if no column is a feature

    @property
    def positive(self) -> str | None:
        return self.rows.spelling[1] if len(self.rows.spelling) == 2 else None

    @contextmanager
    def collect_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.problems

    def set_type(self, index: int, column_type: ColumnType) -> None:
        self.kinds[index], reason = column_type
        label = self.columns[index].label or f"column {index + 1}"
        action = f"Read {label} as a category" if column_type.kind == "category" else f"Left out {label}"
        self.notes[index] = [Message(t"{action}: {reason}.")] if reason else []

    def set_features(self, changes: Mapping[int, tuple[Feature, MessageLike]]) -> None:
        """`changes` has the new feature of some columns, each with a note that may be empty."""
        self.rows = replace(self.rows, features={**self.rows.features, **{i: new[0] for i, new in changes.items()}})
        for index, (_, note) in changes.items():
            self.notes[index] += [note] if note else []

    def select_columns(self, *kinds: str) -> dict[int, ColumnProfile]:
        return {index: self.columns[index] for index, kind in self.kinds.items() if kind in kinds}

    def resolve_column(self, index: int) -> ColumnConfig:
        """The column's settings, with the role and the type that give this schema again."""
        given, rows = self.rows.roles.columns[index], self.rows
        if index in rows.features:
            keys = rows.features[index].model_dump(include={"type", "format", "special"})
            special = keys.get("special") or given.special
            return given.model_copy(update=keys | {"role": given.role or "feature", "special": special})
        if rows.roles.is_reserved(index):
            return given
        is_id = self.kinds.get(index) == "id" and (index in rows.id_indices or self.columns[index].rows_per_value <= 1)
        return given.model_copy(update={"role": "id" if is_id else "ignore"})


def infer_dataset(table: Table, config: Config, served: ModelArtifact | None) -> Dataset:
    schema = infer_schema(table, config, served)
    notes = list(dict.fromkeys(note for each in schema.notes.values() for note in each))  # Columns may share one.
    if schema.problems:
        raise InputError(*schema.problems, "To answer in a config, start from the output of `logitserve inspect`.")
    if schema.dataset is None:
        summary = join_messages(" ", ["No column is left to learn from.", *notes[:20]])
        raise InputError(t"{summary} Overrule with {Option('keep')}.")
    rows, columns = schema.rows, [schema.resolve_column(index) for index in range(len(schema.columns))]
    dataset = group_copies(schema.dataset, rows.seed)
    # `customer_id` identifies a row in later tables better than `row_id` or an address does.
    ids = [name for name, keys in zip(rows.names, columns, strict=True) if keys.role == "id"]
    ids.sort(key=lambda name: (not is_id_name(name), "row" in name.lower()))
    settings = {feature.name: columns[index] for index, feature in rows.features.items()}
    return replace(
        dataset,
        description=config.options.description or dataset.description,
        spellings=list_spellings(dataset.classes),
        notes=[*notes, *dataset.notes],
        id_columns=dataset.id_columns or ids[:1],
        is_clustered=bool(rows.id_indices),
        effects={name: keys.effect for name, keys in settings.items() if keys.effect is not None},
        cuts={name: keys.cuts for name, keys in settings.items() if keys.cuts is not None},
        config_text=config.format_toml(rows.names, columns, positive=schema.positive),
    )


def infer_schema(table: Table, config: Config, served: ModelArtifact | None) -> Schema:
    """A retrain inherits from `served`, so that one blank fewer does not break callers."""
    roles = resolve_roles(table, config, table.require_column(config.options.target or "", "target"))
    problems: list[Problem] = []
    served_positive = served.positive if served else None
    find_classes = partial(infer_classes, table, roles, config.options.positive, served_positive, problems)
    rows, columns, notes = profile_table(table, roles, find_classes, config.training.seed)
    profiled = Schema(rows, columns, problems)
    profiled.notes[roles.target] = notes
    return _read_columns(table, config, {f.name: f for f in served.features} if served else {}, profiled, {})


def _read_columns(
    table: Table, config: Config, served: Mapping[str, Feature], profiled: Schema, ids: Mapping[int, ColumnType]
) -> Schema:
    """A copy of `profiled`, with its features. `ids` are the columns that an earlier attempt found to be ids."""
    problems = [*profiled.problems]
    schema = Schema(profiled.rows, profiled.columns, problems, profiled.notes.copy())
    _infer_types(schema, ids)
    with schema.collect_problems():
        schema.rows = select_ids(table, schema.rows, schema.select_columns("id"))
    _build_features(schema, table, config, served)
    if not schema.rows.features:
        return schema
    sample, batches = decode_table(table, schema.rows)
    if (found := _find_numbered_ids(schema, sample)) and not ids:
        return _read_columns(table, config, served, profiled, found)
    schema.set_features(add_special_codes(schema.rows, sample))
    schema.dataset, totals = build_dataset(schema.rows, sample, batches)
    schema.rows = replace(schema.rows, features=dict(zip(schema.rows.features, schema.dataset.features, strict=True)))
    asked = {problem.location for problem in problems}
    problems += [each for each in find_problems(table, schema.rows, sample, totals) if each.location not in asked]
    hints = suggest_dates(table, schema.rows, schema.select_columns("excluded"), problems, totals, config.training)
    for index, hint in hints.items():
        schema.notes[index].append(hint)
    return schema


def _infer_types(schema: Schema, ids: Mapping[int, ColumnType]) -> None:
    columns, roles = schema.columns, schema.rows.roles
    for index, (column, config) in enumerate(zip(columns, roles.columns, strict=True)):
        if not roles.is_reserved(index) and (column.label or len(column.texts)):
            with schema.collect_problems():
                schema.set_type(index, ids.get(index) or infer_column_type(column, config))
    used = schema.select_columns("number", "category")
    for index, column in used.items():
        if (roles.count, roles.weight, roles.columns[index].role) == (None,) * 3 and not roles.columns[index].is_kept:
            with schema.collect_problems():
                check_frequency_column(column, (columns[i] for i in [roles.target, *used] if i != index))


def _build_features(schema: Schema, table: Table, config: Config, served: Mapping[str, Feature]) -> None:
    counts = count_levels(table, schema.rows, list(schema.select_columns("category")))
    features = {}
    for index, column in schema.select_columns("number", "category", "date").items():
        keys = schema.rows.roles.columns[index]
        with schema.collect_problems():
            feature, note = build_feature(column, keys, counts.get(index), config.reading.missing, served)
            if feature is None:
                schema.set_type(index, ColumnType("excluded", note))
            else:
                features[index] = feature, note
    schema.set_features(features)
    schema.set_features(pool_categories(schema.rows, counts, config.training.max_weights))


def _find_numbered_ids(schema: Schema, sample: Batch) -> dict[int, ColumnType]:
    ids = {}
    for position, (index, feature) in enumerate(schema.rows.features.items()):
        config = schema.rows.roles.columns[index]
        if feature.is_number and not (config.keep or config.role or config.number_keys):
            with schema.collect_problems():
                if reason := find_numbering(schema.columns[index], sample, position):
                    ids[index] = ColumnType("id", reason)
    return ids
