"""Metrics with 95% intervals.

Each metric is an average over rows, so each row has an influence on it (for the AUC, DeLong's). The variance is
the sum of the squared influences, which are first summed within clusters. Repeats of a cross-validation reuse
the same rows: they stabilise a metric, but do not narrow its interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitserve.evaluation.ranking import compute_auc, compute_average_precision, compute_ks
from logitserve.evaluation.sketch import PredictionSketch, ScoreTable
from logitserve.model.artifact import Estimate
from logitserve.model.features import Booleans, Floats, Integers
from logitserve.model.predictor import Z_95

METRIC_LABELS = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "auc": "AUC",
    "average_precision": "Average precision",
    "ks": "KS",
    "log_loss": "Log-loss",
    "brier": "Brier score",
}
THRESHOLD_METRICS = ("accuracy", "sensitivity", "specificity", "precision")
FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Statistic:
    """A value, with the influence that a unit of weight in each entry of `table` has on it."""

    value: float
    table: ScoreTable
    influences: Floats
    support: Booleans  # the entries that limit its precision


def estimate_metrics(repeats: Sequence[PredictionSketch], parameter_count: float = 0) -> dict[str, Estimate]:
    """The mean over `repeats` of each metric. One that needs an absent class or prediction is omitted.

    For cross-validated predictions, `parameter_count` is the model's degrees of freedom. Each row then also trains
    the models that predict the others, which raises the variance by the share of the logits' variance that is
    estimation noise: at most twofold.
    """
    summaries: dict[str, list[tuple[float, ...]]] = {}
    for sketch in repeats:
        statistics = compute_statistics(sketch)
        noise_share = parameter_count / _compute_signal(sketch) if statistics and parameter_count else 0.0
        for name, statistic in statistics.items():
            summaries.setdefault(name, []).append(_summarize_statistic(statistic, noise_share, sketch.is_clustered))
    names = [name for name in METRIC_LABELS if name in summaries]
    return {name: _build_estimate(name, np.mean(summaries[name], axis=0), parameter_count) for name in names}


def estimate_selection_rate(sketch: PredictionSketch) -> Estimate | None:
    """Return the share of rows that are predicted positive; None with no rows, or with more than two classes."""
    if not sketch.is_binary or not sketch.class_counts.any():
        return None
    table = sketch.tables[0]
    share = compute_mean(table, table.is_predicted.astype(float), np.ones(len(table.logits), dtype=bool))
    return _build_estimate("selection_rate", np.array(_summarize_statistic(share, 0, sketch.is_clustered)), 0)


def compute_baseline(class_counts: Integers | Floats) -> dict[str, float]:
    """The metrics of always predicting the majority class, with the class frequencies as probabilities.

    The precision is that of selecting rows at random.
    """
    shares = class_counts[class_counts > 0] / class_counts.sum()
    baseline = {"accuracy": shares.max(), "auc": 0.5, "log_loss": 0.0 - shares @ np.log(shares)}
    if len(class_counts) == 2:
        is_positive = float(class_counts[1] > class_counts[0])
        prevalence = class_counts[1] / class_counts.sum()
        baseline |= {"sensitivity": is_positive, "specificity": 1 - is_positive, "brier": prevalence * (1 - prevalence)}
        baseline |= {"precision": prevalence, "average_precision": prevalence, "ks": 0}
    return {name: float(baseline[name]) for name in METRIC_LABELS if name in baseline}


def compute_statistics(sketch: PredictionSketch) -> dict[str, Statistic]:
    if not sketch.class_counts.any():
        return {}
    # With more than two classes, a row is counted in the table of its own class.
    table = sketch.tables[0] if sketch.is_binary else ScoreTable.concatenate(sketch.tables)
    rows = table.is_positive | sketch.is_binary
    is_correct = (table.is_predicted == table.is_positive).astype(float)
    means = {
        "accuracy": (is_correct, rows),
        "log_loss": (np.logaddexp(0, np.where(table.is_positive, -table.logits, table.logits)), rows),
    }
    if sketch.is_binary:
        means["sensitivity"] = (is_correct, table.is_positive)
        means["specificity"] = (is_correct, ~table.is_positive)
        means["precision"] = (is_correct, table.is_predicted)
        means["brier"] = (np.square(table.probabilities - table.is_positive), rows)
    statistics = {name: compute_mean(table, values, mask) for name, (values, mask) in means.items() if mask.any()}
    if np.count_nonzero(sketch.class_counts) > 1:
        statistics["auc"] = _compute_macro_auc(sketch, table)
        if sketch.is_binary:
            support = statistics["auc"].support
            for name, compute in (("average_precision", compute_average_precision), ("ks", compute_ks)):
                value, influences = compute(table)
                statistics[name] = Statistic(value, table, influences, support)
    return {name: statistics[name] for name in METRIC_LABELS if name in statistics}


def compute_mean(table: ScoreTable, values: Floats, mask: Booleans) -> Statistic:
    weights = table.weights * mask
    mean = float(weights @ values / weights.sum())
    return Statistic(mean, table, mask * (values - mean) / weights.sum(), mask)


def compute_variance(table: ScoreTable, influences: Floats, *, is_clustered: bool) -> float:
    if not is_clustered:
        return float(table.variance_weights @ np.square(influences))
    sums = np.bincount(table.cluster_indices, table.variance_weights * influences)
    variance = float(sums @ sums)
    if (cluster_count := len(sums)) == 1:
        return _compute_unclustered_variance(table, influences)
    if cluster_count < FEW_CLUSTERS:
        variance *= cluster_count / (cluster_count - 1) * compute_student_factor(cluster_count - 1)
    return variance


def compute_student_factor(degrees: int) -> float:
    """The factor on a variance that gives a normal 95% interval the width of one from Student's t."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees, 0.975) / Z_95) ** 2


def build_normal_estimate(value: float, variance: float) -> Estimate:
    margin = Z_95 * math.sqrt(variance)
    return Estimate(value=value, low=value - margin, high=value + margin)


def build_wilson_estimate(value: float, sample_size: float) -> Estimate:
    """Wilson's interval stays within 0 to 1, and is wide for a perfect score on few rows."""
    value, ratio = min(1.0, max(0.0, value)), Z_95**2 / sample_size
    centre = (value + ratio / 2) / (1 + ratio)
    margin = math.sqrt(value * (1 - value) * ratio + ratio**2 / 4) / (1 + ratio)
    return Estimate(value=value, low=min(value, max(0.0, centre - margin)), high=max(value, min(1.0, centre + margin)))


def _compute_unclustered_variance(table: ScoreTable, influences: Floats) -> float:
    return float(np.square(table.weights * influences) @ (1 / table.counts))


def _compute_macro_auc(sketch: PredictionSketch, joined: ScoreTable) -> Statistic:
    """The mean AUC of the classes present, each against the rest. `joined` concatenates the sketch's tables."""
    present = [table for table in sketch.tables if table.is_positive.any()]
    rarest = min(present, key=lambda table: table.weights @ table.is_positive)
    value, influences, support = 0.0, [], []
    for table in sketch.tables:
        auc, own_influences = compute_auc(table) if table.is_positive.any() else (0.0, np.zeros(len(table.logits)))
        value += auc / len(present)
        influences.append(own_influences / len(present))
        is_minority = table.is_positive == (2 * (table.weights @ table.is_positive) <= table.weights.sum())
        support.append(is_minority & (table is rarest))
    return Statistic(value, joined, np.concatenate(influences), np.concatenate(support))


def _compute_signal(sketch: PredictionSketch) -> float:
    """The Wald statistic of the logits, whose expected value under pure noise is the degrees of freedom."""
    signal = 0.0
    for table in sketch.tables:
        information = table.counts * table.probabilities * (1 - table.probabilities) + 1e-300
        signal += information @ np.square(table.logits - np.average(table.logits, weights=information))
    return max(signal, 1e-12)


def _summarize_statistic(statistic: Statistic, noise_share: float, is_clustered: bool) -> tuple[float, ...]:
    """The value, its variance, the numbers of rows and of independent units that support it, and the noise share."""
    table = statistic.table
    variance = compute_variance(table, statistic.influences, is_clustered=is_clustered)
    row_count = unit_count = float(table.counts[statistic.support].sum())
    if is_clustered:
        unit_count = int(np.count_nonzero(np.bincount(table.cluster_indices[statistic.support])))
        unclustered_variance = _compute_unclustered_variance(table, statistic.influences)
        if table.cluster_indices.max() + 1 < FEW_CLUSTERS:
            variance = max(variance, unclustered_variance)
        if variance > unclustered_variance:  # The design effect inflates the estimation noise too.
            noise_share *= variance / unclustered_variance
    noise_share = min(1.0, noise_share)
    return statistic.value, variance * (1 + noise_share), row_count, unit_count, noise_share


def _build_estimate(name: str, summary: Floats, parameter_count: float) -> Estimate:
    value, variance, row_count, unit_count, noise_share = summary.tolist()
    # A model of four folds in five has a quarter more estimation error than the final one. So the interval extends
    # to the better side, by a quarter of what that error costs: for the log-loss, parameter_count / (2 × rows).
    loss_bias = parameter_count / (2 * row_count) / 4
    if name == "log_loss":  # normal on the log scale
        margin = Z_95 * math.sqrt(variance)
        low, high = (value * math.exp(step / value) if value else 0.0 for step in (-margin - loss_bias, margin))
        return Estimate(value=value, low=low, high=high)
    # As many independent rows as would give this variance
    sample_size = value * (1 - value) / variance if variance > 1e-18 else unit_count
    if name not in ("auc", "brier"):
        return build_wilson_estimate(value, min(sample_size, row_count))
    wilson = build_wilson_estimate(value, sample_size)
    if name == "brier":
        return wilson.model_copy(update={"low": wilson.low * math.exp(-2 * loss_bias)})
    auc_bias = max(0.0, wilson.high - 0.5) * noise_share / 2 / 4
    return wilson.model_copy(update={"high": min(wilson.high + auc_bias, (1 + wilson.high) / 2)})
