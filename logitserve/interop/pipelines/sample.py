"""The user's table, read as the pipeline's inputs: the features, their values and the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from logitserve.exceptions import InputError
from logitserve.interop.fields import make_field_names
from logitserve.interop.pipelines.runner import PipelineRunner
from logitserve.interop.pipelines.tracing import Source
from logitserve.model.features import Category, Feature, Floats, Integers, Number
from logitserve.scoring.layout import match_columns
from logitserve.tables.cells import format_text
from logitserve.tables.labels import decode_labels
from logitserve.tables.table import RecordBatch, Table


@dataclass(frozen=True)
class Sample:
    features: dict[str, Feature]  # by the name of the source
    values: Floats
    labels: Integers | None  # −1 for a row whose label is missing, or is none of the classes
    cells: dict[Source, Any]  # the text of each category as it is written, for the check


def format_category(category: Any) -> str:
    """As `format_text` writes a cell."""
    return str(format_text(pl.Series([category]))[0])


def read_sample(table: Table, runner: PipelineRunner, classes: list[str], target: str | None) -> Sample:
    sources, rows = runner.used_sources, RecordBatch.concatenate(table.batches)
    if not len(rows):
        raise InputError(f"{table.source} has no rows.")
    names = make_field_names([source.name for source in sources])
    numbers = [Number(name=name, label=source.name) for name, source in zip(names, sources, strict=True)]
    layout = match_columns(table, numbers, target or "", [classes])
    columns = [rows.get_column(index) for index in layout.columns if index is not None]
    for source, column in zip(sources, columns, strict=True):
        if source.categories is None and _holds_booleans(column):
            source.categories = [False, True]

    features = list(map(_make_feature, names, sources, strict=True))
    features = _probe_features(features, runner)
    values, errors = match_columns(table, features, target or "", [classes]).read_values(rows)
    if (invalid_rows := errors.is_not_null().arg_true()).len():
        raise InputError(f"{rows.locate(invalid_rows[0])}: {errors[invalid_rows[0]]} The pipeline rejects it too.")

    labels = None
    if target is not None:
        labels = decode_labels(rows.get_column(table.require_column(target, "target")), classes)
    cells = {
        source: _get_cells(column, own_values)
        for source, column, own_values in zip(sources, columns, values.T, strict=True)
        if source.has_text
    }
    completed = map(_complete_feature, features, sources, values.T, strict=True)
    return Sample({source.name: each for source, each in zip(sources, completed, strict=True)}, values, labels, cells)


def _holds_booleans(column: pl.Series) -> bool:
    if column.dtype.is_numeric():
        return False
    keys = set(format_text(column).unique().str.to_lowercase()) - {""}
    return bool(keys) and keys <= {"true", "false"}


def _make_feature(name: str, source: Source) -> Feature:
    sentinel = "" if pd.isna(source.missing_value) else format_category(source.missing_value).strip()
    missing = [sentinel] if sentinel else []
    if source.categories is None:
        return Number(
            name=name,
            label=source.name,
            missing=missing,
            minimum=source.minimum,
            maximum=source.maximum,
            unit="",
            transform=source.transform,
        )
    levels = list(map(format_category, source.categories))
    is_boolean = all(isinstance(category, bool) for category in source.categories)
    if not levels or len(set(levels)) < len(levels):
        raise InputError(f"The categories of {source.name} must be distinct as text, and not empty: {levels!r}.")
    feature_type = "boolean" if is_boolean else "category"
    return Category(
        type=feature_type, name=name, label=source.name, missing=missing, levels=levels, reference=levels[0]
    )


def _probe_features(features: list[Feature], runner: PipelineRunner) -> list[Feature]:
    """A feature takes a missing value, or an unknown level, if the pipeline does."""
    valid_row = np.array([0.0 if isinstance(each, Category) else np.clip(1.0, *each.bounds) for each in features])
    runner.estimator.predict_proba(runner.build_input(valid_row[None]))
    probed = []
    for index, feature in enumerate(features):
        row = valid_row.copy()
        row[index] = np.nan
        update = {"nullable": runner.try_row(row) is not None}
        if isinstance(feature, Category) and feature.type == "category":
            row[index] = len(feature.levels)
            first, second = runner.try_row(row, 0), runner.try_row(row, 1)
            update["pooled"] = first is not None and second is not None and np.array_equal(first, second)
        probed.append(feature.model_copy(update=update))
    return probed


def _complete_feature(feature: Feature, source: Source, column: Floats) -> Feature:
    """With its training range, or its reference level: the one that the encoder drops, or else the commonest."""
    given = column[~np.isnan(column)]
    if isinstance(feature, Number):
        return feature.model_copy(
            update={"training_range": (float(given.min()), float(given.max()))} if given.size else {}
        )
    assert isinstance(feature, Category) and source.categories is not None
    if source.reference in source.categories:
        index = source.categories.index(source.reference)
    else:
        index = int(np.bincount(given.astype(np.intp), minlength=len(feature.levels))[: len(feature.levels)].argmax())
    return feature.model_copy(update={"reference": feature.levels[index]})


def _get_cells(column: pl.Series, values: Floats) -> Any:
    texts = format_text(column).to_numpy().astype(object)
    texts[np.isnan(values)] = None
    return texts
