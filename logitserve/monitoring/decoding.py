"""From a batch of logged rows to the arrays that the evaluation takes."""

from collections.abc import Iterable, Sequence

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
    frame = pl.read_ndjson(batch.features.encode(), schema=schema, ignore_errors=True)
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
    """What the service responded. A row of a version with other classes has NaN probabilities."""
    frame = pl.read_ndjson(batch.probabilities.encode(), schema=dict.fromkeys(classes, pl.Float64))
    probabilities = frame.to_numpy(writable=True)
    probabilities[~(np.abs(probabilities.sum(axis=1) - 1) < 1e-9)] = np.nan
    return probabilities, _decode_classes(split_lines(batch.predictions), classes)


def replay_rows(batch: LoggedBatch, predictor: Predictor, classes: Sequence[str]) -> ModelOutput:
    """The output of another version, in the order of `classes`. A row that it rejects has NaN probabilities."""
    values, is_invalid = predictor.validator.validate(decode_values(batch, predictor.model.features))
    return predict_valid_rows(predictor, values, ~is_invalid.any(axis=1), classes)


class OutcomeMatcher:
    """Pairs each outcome with the latest prediction of its id. It must get the batches newest first.

    It holds a 64-bit hash and a label for each outcome. A join in the database takes several times as long.
    """

    def __init__(self, outcomes: Iterable[tuple[pl.Series, pl.Series]], classes: Sequence[str]) -> None:
        # The largest hash is a sentinel with no label, so that every search ends at an entry.
        hashes, labels = [np.array([2**64 - 1], dtype=np.uint64)], [np.array([-1], dtype=np.int16)]
        for ids, names in outcomes:
            hashes.append(ids.hash().to_numpy())
            labels.append(_decode_classes(names, classes).astype(np.int16))
        self._hashes = np.concatenate(hashes)
        self._labels = np.concatenate(labels)[self._hashes.argsort()]  # −1 once matched
        self._hashes.sort()
        self.outcome_count = self.unmatched_count

    @property
    def unmatched_count(self) -> int:
        return int(np.count_nonzero(self._labels >= 0))

    def match_labels(self, batch: LoggedBatch) -> Integers:
        """The index of each row's true class, or −1."""
        row_hashes = split_lines(batch.ids).hash()
        rows = row_hashes.arg_unique().to_numpy()
        hashes = row_hashes.to_numpy()[rows]
        indices = self._hashes.searchsorted(hashes)
        is_found = self._hashes[indices] == hashes
        labels = np.full(len(row_hashes), -1)
        labels[rows[is_found]] = self._labels[indices[is_found]]
        self._labels[indices[is_found]] = -1
        return labels


def _decode_classes(column: pl.Series, classes: Sequence[str]) -> Integers:
    indices = {normalize_text(name): index for index, name in enumerate(classes)}
    return column.replace_strict(indices, default=-1, return_dtype=pl.Int64).to_numpy()
