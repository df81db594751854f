"""A model whose features are declared in advance, trained on its own data or on a user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from logitserve.exceptions import InputError
from logitserve.messages import Message, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Feature, Number
from logitserve.model.names import format_list, normalize_level, normalize_name
from logitserve.model.validation import find_invalid_values
from logitserve.scoring.layout import Layout, collect_label_keys, holds_labels, match_columns
from logitserve.tables.decoder import format_text
from logitserve.tables.ids import assign_groups
from logitserve.tables.labels import decode_labels, match_spelling
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data.dataset import Batch, Dataset
from logitserve.training.data.sampling import NO_GROUP
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.assembly import build_dataset, group_copies
from logitserve.training.schema.classes import order_classes
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.columns import find_id_evidence
from logitserve.training.schema.config import Config, ConfigFile
from logitserve.training.schema.ids import select_ids
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.parse_errors import check_extra_header_rows, describe_invalid_cells
from logitserve.training.schema.roles import resolve_roles
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.table_profile import profile_table

TARGET = "class"
_COLUMN_OPTIONS = ("keep", "category", "date", "reference")


@dataclass(frozen=True)
class Recipe:
    """Two classes, negative then positive, where higher numbers point to the positive one."""

    name: str
    description: str
    provenance: str  # stated only for a model fitted on the recipe's own data
    features: list[Number]
    spellings: list[list[str]]  # the first gives the classes their names
    config: TrainingConfig

    @property
    def data(self) -> Path:
        return Path(__file__).parents[1] / "data" / f"{self.name}.csv"

    def read_dataset(self, table: Table, config: Config, served: ModelArtifact | None) -> Dataset:
        """The arguments are those of `infer_dataset`. The rows stay in memory, in the table's order."""
        options = config.options
        features = self._select_features(config, served.features if served else [])
        layout, target = self._find_columns(table, features, options.target)
        columns = {index: f for index, f in zip(layout.columns, features, strict=True) if index is not None}
        # A feature may be dropped by its label, or be absent from the table.
        drop = [name for name in options.drop if not any(_is_named(f, name) for f in self.features)]
        flags, file = options.model_copy(update={"drop": drop}), ConfigFile(column=config.file.column)
        roles = resolve_roles(table, replace(config, file=file, flags=flags), target)
        if reserved := [f.name for i, f in columns.items() if roles.columns[i].role not in (None, "feature")]:
            raise InputError(f"{reserved[0]} is one of the features of {self.name}, so it can have no other role.")
        find_classes = partial(self._find_spelling, table, target, options.positive)
        rows, profiles, notes = profile_table(table, roles, find_classes, config.training.seed)
        unused = {i: p for i, p in enumerate(profiles) if p.label and not (i in columns or roles.is_reserved(i))}
        ids = {i: column for i, column in unused.items() if _is_id(column, roles.columns[i])}
        rows = replace(select_ids(table, rows, ids), features=columns)
        dataset = group_copies(build_dataset(rows, sample := _decode_in_order(table, rows), None)[0], rows.seed)
        classes, spelling = self.spellings[0], dataset.classes
        if options.positive is None and spelling[0].isdigit():
            self._check_direction(sample, spelling)
        if labels := [column.label for index, column in unused.items() if index not in rows.id_indices]:
            notes.append(f"Left out columns that the {self.name} model does not use: {format_list(labels)}.")
        if spelling != classes:
            notes.append(f"Read the label {spelling[0]} as {classes[0]}, and {spelling[1]} as {classes[1]}.")
        keys = set(map(normalize_level, spelling))
        return replace(
            dataset,
            description=options.description or self.description,
            classes=classes,
            spellings=[spelling, *(other for other in self.spellings if set(map(normalize_level, other)) != keys)],
            notes=[*notes, *dataset.notes],
            is_clustered=any(roles.columns[index].role == "id" for index in rows.id_indices),
            config_text=config.format_toml(rows.names, roles.columns, drop=options.drop),
            is_recipe=True,
            default_config=self.config,
        )

    def _select_features(self, config: Config, served: Sequence[Feature]) -> list[Feature]:
        options, missing = config.options, config.reading.missing
        fixed: list[object] = [Option(key) for key in _COLUMN_OPTIONS if getattr(options, key)]
        fixed += [key for column in config.file.column.values() for key in column.model_fields_set - {"role"}]
        if fixed:
            raise InputError(t"{self.name} has fixed columns. To use {fixed[0]}, train under another name.")
        nullable = {f.name for f in served if f.nullable}
        features: list[Feature] = [
            f.model_copy(update={"missing": list(missing), "nullable": f.nullable or f.name in nullable})
            for f in self.features
            if not any(_is_named(f, name) for name in options.drop)
        ]
        if not features:
            raise InputError(t"{Option('drop')} leaves {self.name} no feature to learn from.")
        return features

    def _find_columns(self, table: Table, features: Sequence[Feature], target: str | None) -> tuple[Layout, int]:
        """The features and the target. One message gives the options for both."""
        try:
            layout = match_columns(table, features, target or TARGET, self.spellings)
        except InputError as error:
            problem = error.problems[0]
            lacks_target = problem.type == "missing_columns" and table.find_column(target or TARGET) is None
            if not lacks_target or (option := self._suggest_target(table)) is None:
                raise
            ends_with_option = not isinstance([part for part in problem.message.parts if part][-1], str)
            message = Message(problem.message, " " if ends_with_option else " For the labels, pass ", t"{option}")
            raise InputError(replace(problem, message=message)) from None
        index = table.require_column(target, "target") if target else table.find_column(TARGET)
        if index is None:
            raise InputError(
                t"{table.source} has no column named {TARGET} for the labels. It has: {format_list(layout.names, 40)}. "
                t"Name it with: {self._suggest_target(table) or Option('target')}"
            )
        return layout, index

    def _suggest_target(self, table: Table) -> Option | None:
        rows = table.head.frame.tail(max(1, len(table.head) - 3))  # There may be more header rows than one.
        for name, column in reversed(list(zip(table.names or [], rows.get_columns(), strict=False))):
            if name and len(collect_label_keys(column)) == 2 and holds_labels(column, self.spellings):
                return Option("target", name)
        return None

    def _find_spelling(self, table: Table, target: int, positive: str | None, counts: Mapping[str, int]) -> list[str]:
        """How the table writes the two classes."""
        negative_name, positive_name = self.spellings[0]
        if positive is not None and normalize_level(positive) == normalize_level(negative_name):
            message = t"{Option('positive')} names the label that means {positive_name}, which {positive} cannot."
            raise InputError(message)
        match = partial(match_spelling, counts, self.spellings, missing=table.decoder.missing)
        try:
            spelling = match(table.source)
        except InputError as error:
            context = error.problems[0].context
            spelling = context.get("found", [])
            if not spelling:
                raise
            if len(spelling) != 2:
                check_extra_header_rows(table)
                match(_locate_label(table, target, context["label"]))  # Raises it again, with the label's line.
            if positive is None:
                others = [label for label in spelling if normalize_level(label) != normalize_level(negative_name)]
                likely = others if len(others) == 1 else get_close_matches(positive_name, spelling)
                remedy = t"Say which means {positive_name} with: {Option('positive', next(iter(likely), None))}"
                raise InputError(t"{error.message} This table has {format_list(spelling)}. {remedy}") from None
        return spelling if positive is None else order_classes("the target", spelling, positive)

    def _check_direction(self, sample: Batch, spelling: Sequence[str]) -> None:
        """Tables disagree about what 1 and 0 mean, and a model trained on the wrong reading looks fine."""
        is_positive = sample.labels == 1
        if np.nanmean(sample.values[is_positive]) < np.nanmean(sample.values[~is_positive]):
            raise InputError(
                t"Rows labelled {spelling[1]} have lower values than rows labelled {spelling[0]}, so {spelling[1]} "
                t"may not mean {self.spellings[0][1]} here. Say which label does: "
                t"{Option('positive', spelling[0])} or {Option('positive', spelling[1])}."
            )


def _is_named(feature: Feature, name: str) -> bool:
    return normalize_name(name) in map(normalize_name, feature.aliases)


def _is_id(column: ColumnProfile, config: ColumnConfig) -> bool:
    return config.role == "id" or (config.role is None and len(column.texts) > 0 and bool(find_id_evidence(column)))


def _locate_label(table: Table, target: int, label: str) -> str:
    records = RecordBatch.concatenate(table.batches)
    return records.locate(int(decode_labels(records.get_column(target), [label]).argmax()))


def _decode_in_order(table: Table, rows: RowDecoder) -> Batch:
    """The groups are numbered from 0, in the order of their ids or rows, which fixes the bundled models' folds."""
    records = rows.select_records(RecordBatch.concatenate(table.batches))
    sample = rows.decode(records)
    problems = [
        describe_invalid_cells(table, rows, index, feature)
        for (index, feature), column in zip(rows.features.items(), sample.values.T, strict=True)
        if isinstance(feature, Number) and find_invalid_values(feature, column[~np.isnan(column)]).any()
    ]
    if problems:
        check_extra_header_rows(table)
        raise InputError(*problems)
    if not rows.id_indices:
        return replace(sample, groups=np.arange(len(sample)))
    if len(rows.id_indices) == 1:
        return replace(sample, groups=assign_groups(format_text(records.get_column(rows.id_indices[0]))))
    return replace(sample, groups=assign_groups(format_text(pl.Series(sample.groups).replace(NO_GROUP, None))))
