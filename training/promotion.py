"""Whether a retrained model would serve worse than the served version."""

import numpy as np

from logitserve.evaluation.comparison import PairedSketch, compare_metrics
from logitserve.evaluation.metrics import estimate_metrics
from logitserve.messages import Message, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Category, Floats, Integers
from logitserve.model.predictor import Z_95, Predictions, Predictor
from logitserve.model.validation import Validator
from logitserve.training.options import TrainingConfig
from logitserve.training.pipeline import TrainingResult


def find_regressions(result: TrainingResult, config: TrainingConfig, served: ModelArtifact) -> list[Message]:
    """`config` holds the options that the user passed, without a recipe's defaults."""
    new = result.artifact
    if served.classes != new.classes:  # a breaking change, which leaves nothing to compare
        return []
    is_rule_given = config.threshold is not None or config.sensitivity is not None
    regressions = [
        None if is_rule_given else _compare_threshold_rules(served, new),
        _compare_auc(served, new),
        _compare_log_loss(served, result),
    ]
    return [regression for regression in regressions if regression is not None]


def _get_threshold_rule(model: ModelArtifact) -> Option:
    if model.training and model.training.sensitivity is not None:
        return Option("sensitivity", model.training.sensitivity)
    return Option("threshold", model.threshold)


def _compare_threshold_rules(served: ModelArtifact, new: ModelArtifact) -> Message | None:
    before, after = _get_threshold_rule(served), _get_threshold_rule(new)
    if before == after:
        return None
    return Message(t"the served version has {before} and this one has {after} (pass the one that you intend)")


def _compare_auc(served: ModelArtifact, new: ModelArtifact) -> Message | None:
    before, after = served.metrics.get("auc"), new.metrics.get("auc")
    if before is None or after is None or after.high >= before.low:
        return None
    return Message(
        f"its held-out AUC is {after.value:.3f} ({after.low:.3f} to {after.high:.3f}), "
        f"against the served version's {before.value:.3f} ({before.low:.3f} to {before.high:.3f})"
    )


def _compare_log_loss(served: ModelArtifact, result: TrainingResult) -> Message | None:
    """Both versions on the same rows: those of the new table that were held out and that `served` accepts."""
    new = result.artifact
    if [(f.name, f.type) for f in served.features] != [(f.name, f.type) for f in new.features]:
        return None
    probabilities = result.held_out.probabilities[0]
    values, invalid = Validator(served.features).validate(_convert_levels(result.sample.values, new, served))
    rows = ~invalid.any(axis=1) & np.isfinite(probabilities).all(axis=1)
    if not rows.any():
        return None
    sample, predictions = result.sample.take(rows), Predictor(served).predict(values[rows])
    paired = PairedSketch.from_batch(
        sample.labels,
        (probabilities[rows], result.held_out.predicted[0][rows]),
        (predictions.probabilities, predictions.predicted),
        sample.groups,
        sample.counts,
        sample.weights,
    )
    if compare_metrics(paired)["log_loss"].low <= _estimate_optimism(predictions, sample.labels):
        return None
    after, before = (estimate_metrics([sketch])["log_loss"].value for sketch in (paired.first, paired.second))
    return Message(f"its held-out log-loss is {after:.3f}, against the served version's {before:.3f} on the same rows")


def _convert_levels(values: Floats, source: ModelArtifact, target: ModelArtifact) -> Floats:
    """`values` with the level indices of `target` for those of `source`."""
    converted = values.copy()
    for column, own, other in zip(converted.T, source.features, target.features, strict=True):
        if isinstance(own, Category) and isinstance(other, Category):
            pooled_index = len(other.levels) if other.pooled else np.inf
            indices = np.array([*map(other.get_index, own.levels), pooled_index, np.nan])
            column[:] = indices[np.nan_to_num(column, nan=-1).astype(np.intp)]
    return converted


def _estimate_optimism(predictions: Predictions, labels: Integers) -> float:
    """An allowance for the log-loss that the served version gains if it was trained on these very rows.

    Without it, a retrain on the same table would always lose. Holding out a row raises its loss by about
    (1 − p)² · var(logit p), where p is the probability of its class. The factor 2 covers term selection, and the
    fifth of the rows that each fold lacks.
    """
    if not predictions.intervals.size:
        return 0.0
    rows = np.arange(len(labels))
    intervals = predictions.intervals.reshape(len(labels), -1, 2)
    bounds = np.clip(intervals[rows, labels if intervals.shape[1] > 1 else 0], 1e-12, 1 - 1e-12)
    standard_errors = np.diff(np.log(bounds / (1 - bounds)))[:, 0] / (2 * Z_95)
    return 2 * float(np.mean(np.square((1 - predictions.probabilities[rows, labels]) * standard_errors)))
