"""Whether a retrained model would serve worse than the served version, or was trained on a broken table."""

from collections.abc import Iterator

import numpy as np

from logitserve.evaluation.comparison import PairedSketch, compare_metrics
from logitserve.evaluation.drift import assess_drift, count_bins
from logitserve.evaluation.metrics import estimate_metrics
from logitserve.evaluation.sketch import multiply_weights
from logitserve.messages import Message, Option
from logitserve.model.artifact import Estimate, Histogram, ModelArtifact
from logitserve.model.features import Floats, Integers, Number
from logitserve.model.names import format_list
from logitserve.model.predictor import Z_95, Predictions, Predictor
from logitserve.model.validation import Validator
from logitserve.training import exam, tumor
from logitserve.training.options import TrainingConfig
from logitserve.training.pipeline import TrainingResult

_MAX_SCALE_RATIO = 7  # A tenfold change of unit stays above this despite sampling noise and drift.
_MAX_ODDS_RATIO = 5
_MAX_ROW_RATIO = 10
_CHANCE_AUC = Estimate(value=0.5, low=0.5, high=0.5)


def find_regressions(result: TrainingResult, config: TrainingConfig, served: ModelArtifact) -> list[Message]:
    """`config` holds the options that the user passed, without a recipe's defaults."""
    new = result.artifact
    if served.classes != new.classes:  # a breaking change, which leaves nothing to compare
        return []
    regressions = [*_compare_auc(served, new), *_compare_on_new_rows(served, result), *_compare_scales(served, new)]
    regressions += _find_dropped_settings(served, new, config)
    if config.threshold_rule == "default":
        regressions += _compare_threshold_rules(served, new)
    if not _is_fitted_on_bundled_table(served):  # The user's own table is from another population.
        regressions += [*_compare_row_counts(served, new), *_compare_class_odds(served, new)]
    return regressions


def _is_fitted_on_bundled_table(model: ModelArtifact) -> bool:
    """Only such a model's description continues after that of its recipe."""
    return any(model.description.startswith(f"{module.RECIPE.description} ") for module in (exam, tumor))


def _get_threshold_rule(model: ModelArtifact) -> Option:
    if model.training and model.training.sensitivity is not None:
        return Option("sensitivity", model.training.sensitivity)
    if model.training and model.training.cost_ratio is not None:
        return Option("cost_ratio", model.training.cost_ratio)
    return Option("threshold", model.threshold)


def _find_dropped_settings(served: ModelArtifact, new: ModelArtifact, config: TrainingConfig) -> Iterator[Message]:
    settings = {
        "prevalence": served.training.prevalence if served.training else None,
        "points": str(served.points) if served.points else None,
        "adverse": served.adverse_class if served.adverse_class != new.adverse_class else None,
    }
    dropped = [Option(name, value) for name, value in settings.items() if value and getattr(config, name) is None]
    if not (served.training and served.training.terms == "scorecard"):  # whose directions are mostly learnt
        directions = served.encoding.directions
        dropped += [Option(directions[name], name) for name in directions if name not in new.encoding.directions]
    elif config.terms is None:
        dropped.append(Option("terms", "scorecard"))
    for option in dropped:
        yield Message(t"the served version has {option} and this one does not (pass it again)")
    # Equal class counts identify the table that the recalibration corrected, from any source.
    before, after = served.training, new.training
    if served.recalibration and before and after and before.class_counts == after.class_counts:
        yield Message("the served version is recalibrated, and this one is fitted on the original rows again")


def _compare_threshold_rules(served: ModelArtifact, new: ModelArtifact) -> Iterator[Message]:
    before, after = _get_threshold_rule(served), _get_threshold_rule(new)
    if before != after:
        yield Message(t"the served version has {before} and this one has {after} (pass the one that you intend)")


def _compare_auc(served: ModelArtifact, new: ModelArtifact) -> Iterator[Message]:
    before, after = served.metrics.get("auc"), new.metrics.get("auc")
    if before is not None and after is not None and after.high < before.low:
        yield Message(
            f"its held-out AUC is {after.value:.3f} ({after.low:.3f} to {after.high:.3f}), "
            f"against the served version's {before.value:.3f} ({before.low:.3f} to {before.high:.3f})"
        )


def _compare_scales(served: ModelArtifact, new: ModelArtifact) -> Iterator[Message]:
    for feature in new.features:
        if isinstance(feature, Number):
            before, after = (_measure_scale(model.histograms.get(feature.name)) for model in (served, new))
            if before and after and max(before / after, after / before) >= _MAX_SCALE_RATIO:
                yield Message(f"a typical {feature.name} is {after:,.6g}, against {before:,.6g} (did its unit change?)")


def _measure_scale(histogram: Histogram | None) -> float | None:
    """The median magnitude of the quantiles that are not 0, which neither outliers nor a mass at 0 move."""
    magnitudes = np.abs(histogram.edges if histogram else [])
    magnitudes = magnitudes[magnitudes > np.finfo(float).tiny]
    return float(np.median(magnitudes)) if magnitudes.size else None


def _compare_row_counts(served: ModelArtifact, new: ModelArtifact) -> Iterator[Message]:
    if served.training and new.training and new.training.rows * _MAX_ROW_RATIO < served.training.rows:
        yield Message(f"it has {new.training.rows:,} rows, against the served version's {served.training.rows:,}")


def _compare_class_odds(served: ModelArtifact, new: ModelArtifact) -> Iterator[Message]:
    """Of the class whose odds changed most, among those with enough rows to rule out chance."""
    if served.training is None or new.training is None:
        return
    summaries = served.recalibration or served.training, new.training
    counts = np.array([[summary.class_counts[name] for name in new.classes] for summary in summaries])
    shares = np.array([each.class_shares or row / row.sum() for each, row in zip(summaries, counts, strict=True)])
    shares = shares.clip(1e-12, 1 - 1e-12)
    changes = np.abs(np.diff(np.log(shares / (1 - shares)), axis=0)[0])
    standard_errors = np.sqrt((1 / counts + 1 / (counts.sum(axis=1, keepdims=True) - counts)).sum(axis=0))
    changes[changes < 3 * standard_errors] = 0
    index = 1 if new.positive else int(changes.argmax())
    if changes[index] >= np.log(_MAX_ODDS_RATIO):
        before, after = shares[:, index]
        yield Message(f"{new.classes[index]} is {after:.1%} of its rows, against the served version's {before:.1%}")


def _compare_on_new_rows(served: ModelArtifact, result: TrainingResult) -> Iterator[Message]:
    """Both versions on the same rows: those of the new table that were held out and that `served` accepts."""
    new = result.artifact
    if [(f.name, f.type) for f in served.features] != [(f.name, f.type) for f in new.features]:
        return
    probabilities = result.held_out.probabilities[0]
    values, invalid = Validator(served.features).validate(_convert_levels(result.sample.values, new, served))
    rows = ~invalid.any(axis=1) & np.isfinite(probabilities).all(axis=1)
    if not rows.any():
        return
    sample, predictions = result.sample.take(rows), Predictor(served).predict(values[rows])
    paired = PairedSketch.from_batch(
        sample.labels,
        (probabilities[rows], result.held_out.predicted[0][rows]),
        (predictions.probabilities, predictions.predicted),
        sample.groups,
        sample.counts,
        sample.weights,
    )
    new_metrics, served_metrics = (estimate_metrics([sketch]) for sketch in (paired.first, paired.second))
    if compare_metrics(paired)["log_loss"].low > _estimate_optimism(predictions, sample.labels):
        after, before = new_metrics["log_loss"].value, served_metrics["log_loss"].value
        yield Message(
            f"its held-out log-loss is {after:.3f}, against the served version's {before:.3f} on the same rows"
        )
    expected, found = served.metrics.get("auc", _CHANCE_AUC), served_metrics.get("auc")
    if not found or found.high >= expected.low:
        return
    finding = f"the served version's AUC on this table is {found.value:.2f}, where {expected.value:.2f} is expected"
    # Drift of the inputs rarely costs half of the advantage over chance. A smaller loss is suspect only beside drift.
    if found.value < (expected.value + 0.5) / 2:
        yield Message(f"{finding} (are the labels or two columns swapped?)")
    elif names := _list_drifted_fields(served, values[rows], multiply_weights(sample.counts, sample.weights)):
        yield Message(f"{finding}, with major drift in {format_list(names)} (are two columns or levels swapped?)")


def _list_drifted_fields(served: ModelArtifact, values: Floats, weights: Floats | None) -> list[str]:
    if served.training is None or _is_fitted_on_bundled_table(served):
        return []
    weights = None if weights is None else weights / weights.mean()
    names = []
    for feature, column in zip(served.features, values.T, strict=True):
        if histogram := served.histograms.get(feature.name):
            counts = count_bins(feature, histogram, column, weights)
            if assess_drift(feature, histogram, served.training.rows, counts).verdict == "major":
                names.append(feature.name)
    return names


def _convert_levels(values: Floats, source: ModelArtifact, target: ModelArtifact) -> Floats:
    """`values` with the level indices of `target` for those of `source`."""
    columns = zip(values.T, source.features, target.features, strict=True)
    return np.column_stack([other.convert_values(own, column) for column, own, other in columns])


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
