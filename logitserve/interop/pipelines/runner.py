"""The original pipeline, applied to `values`: the source of every number in the import, and of its check."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from logitserve.interop.pipelines.tracing import Source
from logitserve.interop.pipelines.unwrapping import PipelineParts
from logitserve.model.features import Floats

_UNSEEN_LEVELS = ("(unseen level)", "(another unseen level)")


class PipelineRunner:
    """`sources` are all of the pipeline's inputs. `values` have a column for each of `used_sources`."""

    def __init__(self, estimator: Any, parts: PipelineParts, sources: list[Source], used_sources: list[Source]) -> None:
        self.estimator = estimator
        self.parts = parts
        self.used_sources = used_sources
        self.has_names = hasattr(parts.first_step, "feature_names_in_")
        self._sources = sources

    def build_input(self, values: Floats, cells: Mapping[Source, Any] | None = None, unseen_index: int = 0) -> Any:
        """`cells` replace the levels of a text column, except where they are None."""
        columns = {source: np.zeros(len(values)) for source in self._sources}
        columns |= dict(zip(self.used_sources, values.T, strict=True))
        decoded = {source: _decode_column(source, column, unseen_index) for source, column in columns.items()}
        for source, texts in (cells or {}).items():
            decoded[source] = decoded[source].where(pd.isna(texts), texts)
        frame = pd.DataFrame({source.name: column for source, column in decoded.items()})
        return frame if self.has_names else frame.to_numpy()

    def transform(self, values: Floats) -> Any:
        """The classifier's input, as an array or, if the pipeline gives a sparse one, as CSR."""
        output = self.build_input(values)
        for step in self.parts.transformers:
            output = step.transform(output)
        return sparse.csr_array(output) if sparse.issparse(output) else np.asarray(output, dtype=float)

    def try_row(self, row: Floats, unseen_index: int = 0) -> Floats | None:
        """Its probabilities, or None if the pipeline rejects it."""
        try:
            probabilities: Floats = self.estimator.predict_proba(self.build_input(row[None], None, unseen_index))
        except ValueError, TypeError:
            return None
        return probabilities


def _decode_column(source: Source, column: Floats, unseen_index: int) -> Any:
    if source.categories is None:
        return np.where(np.isnan(column), source.missing_value, column).astype(float)
    if source.has_text:
        unseen: Any = _UNSEEN_LEVELS[unseen_index]
    else:
        unseen = 2 * max(map(abs, source.categories), default=0) + 2 + unseen_index
    categories = np.array([*source.categories, unseen, source.missing_value], dtype=object)
    decoded = pd.Series(categories[np.nan_to_num(column, nan=-1).astype(int)], dtype=object)
    return decoded if source.has_text else decoded.astype(float)
