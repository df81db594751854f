"""The one inference function. Every route decodes its rows to `values` and calls it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from logitserve.app.codecs.query import RowOptions
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.model.features import Floats
from logitserve.model.predictor import Predictions
from logitserve.protocol import RowId

type CellGetter = Callable[[int, int], object]  # from the index of a row and of a feature, to the value as sent


class InferenceOptions(NamedTuple):
    threshold: float | None
    explain: bool = False
    intervals: bool = True
    is_monitored: bool = True


@dataclass(slots=True)
class Inference:
    """`predictions` and `ids` cover the valid rows only. `ids` is None if no row has one."""

    loaded: LoadedModel
    threshold: float | None
    predictions: Predictions
    ids: Sequence[RowId | None] | None
    rejected_count: int
    is_monitored: bool = True
    unseen_levels: Sequence[str] = ()  # the text of each pooled cell, in row-major order


type Observer = Callable[[Sequence[Inference]], None]
"""Called on the event loop before a response is sent. Raising `ServiceUnavailableError` rejects the request."""


def resolve_options(loaded: LoadedModel, options: RowOptions) -> InferenceOptions:
    return InferenceOptions(loaded.model.resolve_threshold(options.threshold), options.explain, True, options.monitored)


def infer(
    loaded: LoadedModel,
    values: Floats,
    options: InferenceOptions,
    ids: Sequence[RowId | None] | None,
    get_cell: CellGetter,
) -> tuple[Inference, list[int]]:
    """Validate `values` and predict the valid rows. The second result has the indices of the rejected rows."""
    predictions, is_rejected = loaded.predictor.predict_valid_rows(
        np.asfortranarray(values), options.threshold, intervals=options.intervals
    )
    rejected_indices: list[int] = []
    if is_rejected is not None:
        rejected_indices, ids = np.flatnonzero(is_rejected).tolist(), ids and list(compress(ids, ~is_rejected))
    inference = Inference(loaded, options.threshold, predictions, ids, len(rejected_indices), options.is_monitored)
    if loaded.pooled_indices is not None and predictions.warning_mask is not None:
        valid_indices = range(len(values)) if is_rejected is None else np.flatnonzero(~is_rejected).tolist()
        inference.unseen_levels = list_unseen_levels(loaded, predictions.values, valid_indices, get_cell)
    return inference, rejected_indices


def list_unseen_levels(
    loaded: LoadedModel, values: Floats, row_indices: Sequence[int], get_cell: CellGetter
) -> list[str]:
    """`row_indices` has the index that `get_cell` takes for each row of `values`."""
    if loaded.pooled_indices is None:
        return []
    return [
        str(get_cell(row_indices[row], index)) for row, index in np.argwhere(values == loaded.pooled_indices).tolist()
    ]
