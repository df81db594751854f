"""A dataset from any table: the features are whatever its columns turn out to be.

Each step is one pass over the batches: profile the columns, count the levels, decode the rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option, join_messages
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Category, Feature, Number
from logitserve.model.ids import is_id_name
from logitserve.model.names import format_list, format_number, normalize_level
from logitserve.tables.decoder import format_text
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data.dataset import Dataset, add_lists
from logitserve.training.data.pooling import pool_levels
from logitserve.training.schema.assembly import (
    DecodedRows,
    build_dataset,
    complete_features,
    decode_table,
    recount_rows,
)
from logitserve.training.schema.checks import find_problems
from logitserve.training.schema.classes import infer_classes, list_spellings
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.columns import ColumnType, check_frequency_column, infer_column_type
from logitserve.training.schema.config import Config
from logitserve.training.schema.config_text import format_config
from logitserve.training.schema.date_hint import suggest_dates
from logitserve.training.schema.fields import build_feature
from logitserve.training.schema.ids import select_ids
from logitserve.training.schema.levels import LevelCounts
from logitserve.training.schema.numbering import find_numbering
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.outliers import find_special_codes
from logitserve.training.schema.roles import find_column, resolve_roles
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.table_profile import profile_table


@dataclass
class Schema:
    """What inference has found. Problems are collected, so that one error lists every ambiguous column."""

    rows: RowDecoder
    columns: list[ColumnProfile]
    problems: list[Problem]
    notes: dict[int | None, list[MessageLike]] = field(default_factory=lambda: defaultdict(list))  # None: the table
    types: dict[int, ColumnType] = field(default_factory=dict)
    decoded: DecodedRows | None = None  # None if no column is a feature

    @property
    def positive(self) -> str | None:
        return self.rows.spelling[1] if len(self.rows.spelling) == 2 else None

    @contextmanager
    def collect_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.problems

    def set_type(self, index: int, type_: ColumnType) -> None:
        self.types[index] = type_
        label = self.columns[index].label or f"column {index + 1}"
        if type_.kind in ("id", "excluded"):
            self.notes[index] = [Message(t"Left out {label}: {type_.reason}.")]
        elif type_.reason:
            self.notes[index] = [Message(t"Read {label} as a {type_.kind}: {type_.reason}.")]

    def list_indices(self, *kinds: str) -> list[int]:
        return [index for index, type_ in self.types.items() if type_.kind in kinds]

    def resolve_column(self, index: int) -> ColumnConfig:
        """The column's settings, with the role and the type that give this schema again."""
        given, rows = self.rows.roles.columns[index], self.rows
        if index in rows.features:
            feature = rows.features[index]
            special = feature.special if isinstance(feature, Number) and feature.special else given.special
            keys = {"role": given.role or "feature", "special": special}
            return given.model_copy(update=keys | feature.model_dump(include={"type", "format"}))
        if rows.roles.is_reserved(index):
            return given
        is_id = index in self.list_indices("id") and (index in rows.id_indices or not self.columns[index].repeats)
        return given.model_copy(update={"role": "id" if is_id else "ignore"})


def infer_dataset(table: Table, config: Config, served: ModelArtifact | None) -> Dataset:
    schema = infer_schema(table, config, served)
    notes = [note for index in [None, *schema.types] for note in schema.notes[index]]
    notes = [note for index, note in enumerate(notes) if note not in notes[index + 1 :]]  # Columns may share one.
    if schema.problems:
        raise InputError(
            *schema.problems, "To answer in a config instead, start from the output of `logitserve inspect`."
        )
    if schema.decoded is None:
        summary = join_messages(" ", ["No column is left to learn from.", *notes[:20]])
        raise InputError(t"{summary} Overrule with {Option('keep')}.")
    rows, columns = schema.rows, [schema.resolve_column(index) for index in range(len(schema.columns))]
    dataset = build_dataset(rows, schema.decoded, notes)
    ids = sorted((name for name, keys in zip(rows.names, columns, strict=True) if keys.role == "id"), key=_rank_id_name)
    settings = {feature.name: columns[index] for index, feature in rows.features.items()}
    return replace(
        dataset,
        description=config.options.description or dataset.description,
        spellings=list_spellings(dataset.classes),
        id_columns=dataset.id_columns or ids[:1],
        is_clustered=bool(rows.id_indices),
        effects={name: keys.effect for name, keys in settings.items() if keys.effect is not None},
        cuts={name: keys.cuts for name, keys in settings.items() if keys.cuts is not None},
        config_text=format_config(config, rows.names, columns, positive=schema.positive),
    )


def infer_schema(table: Table, config: Config, served: ModelArtifact | None) -> Schema:
    """A retrain inherits from `served`, so that one blank fewer does not break callers."""
    roles = resolve_roles(table, config, find_column(table, config.options.target or "", "target"))
    problems: list[Problem] = []
    find_classes = partial(
        infer_classes,
        (table.names or [])[roles.target],
        missing=[*table.decoder.missing, *map(normalize_level, roles.columns[roles.target].missing)],
        positive=config.options.positive,
        served_positive=served.positive if served else None,
        report=problems.append,
        keep=roles.columns[roles.target].keep,
    )
    profile = profile_table(table, roles, find_classes, config.training.seed)
    schema = Schema(profile.rows, profile.columns, problems)
    schema.notes[None] += profile.notes
    _infer_types(schema)
    decode = partial(_decode_features, table, config, served.features if served else [])
    result = decode(schema)
    for index, reason in (ids := _find_numbered_ids(result)).items():
        schema.set_type(index, ColumnType("id", reason))
    if ids:
        _find_numbered_ids(result := decode(schema))
    if result.decoded is not None:
        result.decoded = _add_special_codes(result, result.decoded)
        asked = {problem.location for problem in result.problems}
        result.problems += [p for p in find_problems(table, result.rows, result.decoded) if p.location not in asked]
        result.rows = complete_features(result.rows, result.decoded.totals)
        _add_date_hint(table, config, result, result.decoded)
    return result


def _decode_features(table: Table, config: Config, served: Sequence[Feature], typed: Schema) -> Schema:
    """A copy of `typed`, with its ids, its features and their values."""
    schema = replace(typed, problems=[*typed.problems], notes=typed.notes.copy(), types=typed.types.copy())
    with schema.collect_problems():
        schema.rows = select_ids(table, schema.rows, {i: schema.columns[i] for i in schema.list_indices("id")})
    categories = schema.list_indices("category")
    level_counts = dict(zip(categories, _count_levels(table, schema.rows, categories), strict=True))
    _build_features(schema, level_counts, config.reading.missing, {feature.name: feature for feature in served})
    _pool_levels(schema, level_counts, config.training.max_weights)
    return replace(schema, decoded=decode_table(table, schema.rows) if schema.rows.features else None)


def _add_date_hint(table: Table, config: Config, schema: Schema, decoded: DecodedRows) -> None:
    """A column that the user excluded gets no hint, and neither does a table that has an invalid cell."""
    excluded = {i: schema.columns[i] for i in schema.list_indices("excluded") if not schema.rows.roles.columns[i].role}
    asked = {name for problem in schema.problems for name in problem.location}  # A leak would hide what dates add.
    features = {i: feature for i, feature in schema.rows.features.items() if schema.rows.names[i] not in asked}
    rows = replace(schema.rows, features=features)
    if rows.features and not np.isinf(decoded.totals.maxima).any():
        for index, hint in suggest_dates(table, rows, excluded, decoded.totals.row_count, config.training).items():
            schema.notes[index] = [*schema.notes[index], hint]


def _find_numbered_ids(schema: Schema) -> dict[int, str]:
    """The numbers that turn out to be ids, each with the reason."""
    ids = {}
    for i, (index, feature) in enumerate(schema.rows.features.items()):
        config = schema.rows.roles.columns[index]
        if schema.decoded and feature.is_number and not (config.keep or config.role or config.number_keys):
            with schema.collect_problems():
                if reason := find_numbering(schema.columns[index], schema.decoded.sample, i):
                    ids[index] = reason
    return ids


def _add_special_codes(schema: Schema, decoded: DecodedRows) -> DecodedRows:
    features = dict(schema.rows.features)
    for column, (index, feature) in zip(decoded.sample.values.T, features.items(), strict=True):
        config = schema.rows.roles.columns[index]
        is_open = feature.is_number and config.special is None and not config.keep
        if is_open and (codes := find_special_codes(column, decoded.sample.groups)):
            features[index] = feature.model_copy(update={"special": codes})
            listed = format_list([format_number(code) for code in codes])
            schema.notes[index] = [f"{schema.rows.names[index]}: read {listed} as codes, each with its own effect."]
    if features == schema.rows.features:
        return decoded
    schema.rows = replace(schema.rows, features=features)
    return recount_rows(schema.rows, decoded)


def _rank_id_name(name: str) -> tuple[bool, bool]:
    """`customer_id` identifies a row in later tables better than `row_id` or an address does."""
    return not is_id_name(name), "row" in name.lower()


def _infer_types(schema: Schema) -> None:
    columns, roles = schema.columns, schema.rows.roles
    for index, (column, config) in enumerate(zip(columns, roles.columns, strict=True)):
        if roles.is_reserved(index) or not (column.label or len(column.texts)):
            continue
        with schema.collect_problems():
            schema.set_type(index, infer_column_type(column, config))
    used = schema.list_indices("number", "category")
    if roles.count is None and roles.weight is None:
        for index in (i for i in used if not (roles.columns[i].role or roles.columns[i].is_kept)):
            with schema.collect_problems():
                check_frequency_column(columns[index], (columns[i] for i in [roles.target, *used] if i != index))


def _build_features(
    schema: Schema, level_counts: Mapping[int, LevelCounts], missing: Sequence[str], served: Mapping[str, Feature]
) -> None:
    features: dict[int, Feature] = {}
    for index in schema.list_indices("number", "category", "date"):
        column, config = schema.columns[index], schema.rows.roles.columns[index]
        with schema.collect_problems():
            feature, note = build_feature(column, config, level_counts.get(index), missing, served)
            if feature is None:
                schema.set_type(index, ColumnType("excluded", note))
            else:
                features[index] = feature
                schema.notes[index] = [*schema.notes[index], *([note] if note else [])]
    schema.rows = replace(schema.rows, features=features)


def _pool_levels(schema: Schema, level_counts: Mapping[int, LevelCounts], max_weights: int) -> None:
    features = schema.rows.features
    categories = {index: feature for index, feature in features.items() if isinstance(feature, Category)}
    counts = {each.name: level_counts[index].count_levels(each) for index, each in categories.items()}
    kept = pool_levels(list(features.values()), counts, len(schema.rows.spelling), max_weights)
    schema.rows = replace(schema.rows, features=dict(zip(features, kept, strict=True)))
    for index, feature in schema.rows.features.items():
        if isinstance(feature, Category) and feature is not features[index]:
            note = Message(
                t"{feature.label}: the commonest {len(feature.levels):,} of {len(categories[index].levels):,} levels "
                t"are kept, and the others are pooled into one, to stay within {Option('max_weights', max_weights)}."
            )
            schema.notes[index] = [*schema.notes[index], note]


def _count_levels(table: Table, rows: RowDecoder, indices: Sequence[int]) -> list[LevelCounts]:
    count = partial(_count_batch_levels, rows, indices)
    return table.batches.reduce(count, add_lists, description="Counting levels", uses_threads=True) if indices else []


def _count_batch_levels(rows: RowDecoder, indices: Sequence[int], records: RecordBatch) -> list[LevelCounts]:
    records = rows.select_records(records)
    batch = rows.decode(records)
    return [LevelCounts.from_column(format_text(records.get_column(index)), batch) for index in indices]
