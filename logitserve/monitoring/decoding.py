"""From a batch of logged rows to the arrays that the evaluation takes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from logitserve.evaluation.comparison import ModelOutput, predict_valid_rows
from logitserve.model.features import Feature, Floats, Integers
from logitserve.model.ids import normalize_text
from logitserve.model.predictor import Predictor
from logitserve.monitoring.reading import LoggedBatch, split_lines


def decode_values(batch: LoggedBatch, features: Sequence[Feature]) -> Floats:
    """`features` may be those of any version. A field that was not logged is missing."""
    schema = {feature.name: pl.Float64 if feature.is_number else pl.String for feature in features}
    frame = pl.read_ndjson(batch.features, schema=schema, ignore_errors=True)
    frame.columns = list(map(str, range(frame.width)))  # polars takes a name such as ^a$ for a pattern.
    columns = []
    for feature, column in zip(features, frame, strict=True):
        if not feature.is_number:
            levels = column.drop_nulls().unique()
            indices = list(map(feature.decode_text, levels))
            column = column.replace_strict(levels, indices, default=None, return_dtype=pl.Float64)
        columns.append(column.to_numpy())
    return np.array(columns).T


def decode_output(batch: LoggedBatch, classes: Sequence[str]) -> ModelOutput:
    """What the service responded."""
    frame = pl.read_ndjson(batch.probabilities, schema=dict.fromkeys(classes, pl.Float64))
    return frame.to_numpy(), decode_classes(split_lines(batch.predictions), classes)


def replay_rows(batch: LoggedBatch, predictor: Predictor, classes: Sequence[str]) -> ModelOutput:
    """The output of any version, in the order of `classes`. A row that it rejects has NaN probabilities."""
    values, is_invalid = predictor.validator.validate(decode_values(batch, predictor.model.features))
    return predict_valid_rows(predictor, values, ~is_invalid.any(axis=1), classes)


def decode_classes(column: pl.Series, classes: Sequence[str]) -> Integers:
    indices = {normalize_text(name): index for index, name in enumerate(classes)}
    return column.replace_strict(indices, default=-1, return_dtype=pl.Int64).to_numpy()
