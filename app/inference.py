"""The one inference function. A codec decodes its rows to `values`, and encodes the result."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np

from logitserve.app.codecs.query import RowOptions
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.model.features import Floats
from logitserve.model.predictor import Predictions
from logitserve.protocol import RowId


class InferenceOptions(NamedTuple):
    threshold: float | None
    explain: bool = False
    intervals: bool = True
    is_monitored: bool = True
    reason_count: int = 0


@dataclass(slots=True)
class Rows[Item]:
    """The decoded form of `items`. `ids` is None if no row has one."""

    items: Sequence[Item]
    values: Floats
    ids: Sequence[RowId | None] | None
    get_cell: Callable[[int, int], object]  # from the index of a row and of a feature, to the value as sent


@dataclass(slots=True)
class Inference:
    """`predictions` and `ids` cover the valid rows only."""

    loaded: LoadedModel
    threshold: float | None
    predictions: Predictions
    ids: Sequence[RowId | None] | None
    is_monitored: bool = True
    unseen_levels: Sequence[str] = ()  # the text of each pooled cell, in row-major order
    rejected_counts: Mapping[str, int] = MappingProxyType({})  # see `count_rejections`

    def drop_predictions(self) -> Self:
        """Return only the rejections, for a request that fails as a whole."""
        predictions = self.loaded.predictor.predict(self.predictions.values[:0].copy())
        return replace(self, predictions=predictions, ids=None, unseen_levels=())


type Observer = Callable[[Sequence[Inference]], None]
"""Called on the event loop before a response is sent. Raising `ServiceUnavailableError` rejects the request."""


def resolve_options(loaded: LoadedModel, options: RowOptions) -> InferenceOptions:
    model = loaded.model
    threshold, reason_count = model.resolve_threshold(options.threshold), model.resolve_reason_count(options.reasons)
    return InferenceOptions(threshold, options.explain, True, options.monitored, reason_count)


def infer[Item](loaded: LoadedModel, rows: Rows[Item], options: InferenceOptions) -> tuple[Inference, list[int]]:
    """Validate `rows` and predict the valid ones. The second result has the indices of the rejected rows."""
    predictions, is_rejected = loaded.predictor.predict_valid_rows(
        np.asfortranarray(rows.values), options.threshold, intervals=options.intervals
    )
    inference = Inference(loaded, options.threshold, predictions, rows.ids, options.is_monitored)
    if loaded.unseen_indices is not None and predictions.warning_mask is not None:
        indices = range(len(rows.values)) if is_rejected is None else np.flatnonzero(~is_rejected).tolist()
        cells = np.argwhere(predictions.values == loaded.unseen_indices).tolist()
        inference.unseen_levels = [str(rows.get_cell(indices[row], index)) for row, index in cells]
    if is_rejected is None:
        return inference, []
    inference.ids = rows.ids and list(compress(rows.ids, ~is_rejected))
    return inference, np.flatnonzero(is_rejected).tolist()


def count_rejections(loaded: LoadedModel, rejected_values: Floats) -> Counter[str]:
    """Count rows by their first invalid field. The key is "" where no field, or every field, is invalid."""
    features, is_invalid = loaded.model.features, loaded.predictor.validator.validate(rejected_values)[1]
    invalid_counts = is_invalid.sum(axis=1)
    has_field = (invalid_counts > 0) & (invalid_counts < max(2, len(features)))
    indices = np.where(has_field, is_invalid.argmax(axis=1), -1).tolist()
    return Counter(features[index].name if index >= 0 else "" for index in indices)
