"""The calibration, the metrics and the selection rate of each value of one column."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from logitserve.evaluation.calibration import assess_calibration
from logitserve.evaluation.labelled_rows import LabelledRows
from logitserve.evaluation.metrics import estimate_metrics, estimate_selection_rate
from logitserve.evaluation.results import MIN_SUBGROUP_ROWS, Subgroup, select_rows
from logitserve.evaluation.sketch import PredictionSketch
from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.artifact import Estimate, ModelArtifact
from logitserve.model.features import Booleans
from logitserve.tables.labels import sort_levels

_MAX_SUBGROUP_COUNT = 50


@dataclass(frozen=True)
class SubgroupSketch:
    row_count: int
    observed: PredictionSketch  # of the labelled rows
    scored: PredictionSketch  # of every scored row, with its predicted class as its label

    def __add__(self, other: Self) -> SubgroupSketch:
        return SubgroupSketch(
            self.row_count + other.row_count, self.observed + other.observed, self.scored + other.scored
        )


def summarize_subgroup(rows: LabelledRows, is_member: Booleans) -> SubgroupSketch:
    columns = rows.probabilities, rows.predicted, rows.groups, rows.counts, rows.weights
    is_labelled, is_scored = is_member & (rows.labels >= 0), is_member & ~np.isnan(rows.probabilities[:, 0])
    return SubgroupSketch(
        row_count=int(is_member.sum()),
        observed=PredictionSketch.from_batch(*select_rows(is_labelled, rows.labels, *columns)),
        scored=PredictionSketch.from_batch(*select_rows(is_scored, rows.predicted, *columns)),
    )


def merge_subgroups(first: dict[str, SubgroupSketch], second: dict[str, SubgroupSketch]) -> dict[str, SubgroupSketch]:
    merged = first | second
    check_subgroup_count(len(merged))
    return merged | {name: first[name] + second[name] for name in first.keys() & second.keys()}


def check_subgroup_count(count: int) -> None:
    if count > _MAX_SUBGROUP_COUNT:
        raise InputError(
            t"The column for {Option('by')} has more than {_MAX_SUBGROUP_COUNT} distinct values. "
            t"Name a column of categories, or cut this one into bands."
        )


def build_subgroups(artifact: ModelArtifact, sketches: Mapping[str, SubgroupSketch]) -> dict[str, Subgroup]:
    rates = {name: rate for name, sketch in sketches.items() if (rate := estimate_selection_rate(sketch.scored))}
    ratios = _compute_impact_ratios(rates, is_positive_adverse=artifact.adverse_class == artifact.positive)
    subgroups = {}
    for name in sort_levels(sketches):
        sketch = sketches[name]
        metrics = estimate_metrics([sketch.observed])
        failed_share = 1 - sketch.scored.input_row_count / sketch.row_count
        subgroups[name] = Subgroup(
            rows=sketch.row_count,
            labelled=sketch.observed.input_row_count,
            small=sketch.scored.tables[0].counts.sum() < MIN_SUBGROUP_ROWS,
            selection_rate=rates.get(name),
            impact_ratio=ratios.get(name),
            calibration=assess_calibration(sketch.observed, artifact.classes, failed_share) if metrics else None,
            metrics=metrics or None,
        )
    return subgroups


def _compute_impact_ratios(rates: Mapping[str, Estimate], *, is_positive_adverse: bool) -> dict[str, Estimate]:
    """Return each subgroup's share that is not predicted adverse, over the highest such share."""
    shares = {
        name: Estimate(value=1 - rate.value, low=1 - rate.high, high=1 - rate.low) if is_positive_adverse else rate
        for name, rate in rates.items()
    }
    if not any(share.value for share in shares.values()):
        return {}
    highest = max(shares, key=lambda name: (shares[name].value, shares[name].low, name))
    ratios = {name: _divide_shares(share, shares[highest]) for name, share in shares.items()}
    return ratios | {highest: Estimate(value=1, low=1, high=1)}


def _divide_shares(numerator: Estimate, denominator: Estimate) -> Estimate:
    """On the log scale, the margins of two independent shares add in quadrature (the MOVER interval)."""
    if not numerator.value:
        return Estimate(value=0, low=0, high=numerator.high / denominator.value)
    ratio = numerator.value / denominator.value
    low_margin = math.hypot(math.log(numerator.low / numerator.value), math.log(denominator.high / denominator.value))
    high_margin = math.hypot(math.log(numerator.high / numerator.value), math.log(denominator.low / denominator.value))
    return Estimate(value=ratio, low=ratio * math.exp(-low_margin), high=ratio * math.exp(high_margin))
