"""A table once it has been read: features, values and classes, ready to fit."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logitserve.messages import MessageLike
from logitserve.model.artifact import Provenance
from logitserve.model.features import Booleans, Feature, Floats, Integers
from logitserve.tables.partitions import Batches
from logitserve.training.options import TrainingConfig


@dataclass(frozen=True)
class Batch:
    """Some rows of a dataset. There may be none."""

    values: Floats  # rows × features, usually in column-major order
    labels: Integers  # indices into `Dataset.classes`
    groups: Integers  # Rows with one key share a fold. A key is any 64-bit integer.
    counts: Floats | None = None  # frequency weights: whole numbers from 1
    weights: Floats | None = None  # sampling weights, above 0
    times: Floats | None = None  # only their order has a meaning
    keys: Integers | None = None  # a hash of each whole row, which selects the sample

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Integers | Booleans) -> Batch:
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        # Gathering from the transpose keeps `values` in column-major order.
        return Batch(**{name: array.T.take(indices, axis=-1).T for name, array in arrays.items()})

    @staticmethod
    def concatenate(batches: Sequence[Batch]) -> Batch:
        names = [name for name, array in vars(batches[0]).items() if array is not None]
        return Batch(**{name: np.concatenate([getattr(batch, name) for batch in batches]) for name in names})


@dataclass(frozen=True)
class Dataset:
    """A search (knots, term selection, plots) uses `sample`. A sum over the rows uses `reduce`.

    Every count is exact, and a row counts as often as its frequency weight says.
    """

    description: str
    target: str
    classes: list[str]
    spellings: list[list[str]]
    features: list[Feature]
    class_counts: Integers
    sample: Batch  # every row if `is_in_memory`, else a bounded, seeded sample
    notes: list[MessageLike]  # what was excluded, and why; the model card shows them
    level_counts: dict[str, Integers] = field(default_factory=dict)  # by category: one for each level index
    missing_counts: dict[str, int] = field(default_factory=dict)  # by feature
    id_columns: list[str] = field(default_factory=list)
    has_text_classes: bool = False  # whether the table has dtypes, and that of the target is text
    is_clustered: bool = False  # whether the group keys are ids, which calls for a cluster-robust covariance
    is_recipe: bool = False  # whether the features were declared in advance
    count_column: str | None = None
    weight_column: str | None = None
    time_column: str | None = None
    provenance: Provenance = field(default_factory=Provenance)
    effects: dict[str, str] = field(default_factory=dict)  # by feature: the config's key `effect`
    cuts: dict[str, list[float]] = field(default_factory=dict)  # by feature: the config's key `cuts`
    config_text: str = ""  # the resolved config, as TOML
    default_config: TrainingConfig = field(default_factory=TrainingConfig)
    batches: Batches[Batch] | None = None  # every row, unless `sample` has them all

    @property
    def is_in_memory(self) -> bool:
        return self.batches is None

    @property
    def row_count(self) -> int:
        return int(self.class_counts.sum())

    def reduce[T](self, function: Callable[[Batch], T], combine: Callable[[T, T], T] = operator.add) -> T:
        """One pass over every row. `function` and its result must be picklable, since a worker may run it."""
        return function(self.sample) if self.batches is None else self.batches.reduce(function, combine)


def add_lists(first: list[Any], second: list[Any]) -> list[Any]:
    """Combines two results of `reduce` element by element."""
    return [left + right for left, right in zip(first, second, strict=True)]
