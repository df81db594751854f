"""Whether dates that are no features yet would improve a model, and by how much."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from logitserve.evaluation.metrics import estimate_metrics
from logitserve.model.artifact import Estimate
from logitserve.model.features import Date, Feature
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.fitting import fit_model
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet
from logitserve.training.validation.cross_validation import cross_validate

_MIN_GAIN = 0.005  # of the held-out log-loss


class DateGain(NamedTuple):
    dates: list[str]  # the fields that help
    variables: list[str]  # the labels of what was derived from them
    before: dict[str, Estimate]
    after: dict[str, Estimate]


def measure_date_gain(
    features: Sequence[Feature], candidates: Collection[str], rows: TrainingSet, config: TrainingConfig
) -> DateGain | None:
    """`candidates` name the dates among `features` that the model does not use. None if they add nothing."""
    class_count = int(rows.sample.labels.max()) + 1
    # Most dates do not help. One quick fit shows that, since it searches only the derived variables.
    effects = {feature.name: "linear" for feature in features if not isinstance(feature, Date)}
    screened = fit_model(
        ModelSpecification.resolve(features, class_count, config, rows.sample.values, effects, {}), rows
    )
    derived = [each for each in screened.encoding.derived if not set(each.sources).isdisjoint(candidates)]
    dates = [name for name in candidates if any(name in each.sources for each in derived)]
    if not dates:
        return None

    def validate(used_dates: Collection[str]) -> dict[str, Estimate]:
        indices = [i for i, each in enumerate(features) if each.name not in candidates or each.name in used_dates]
        sample = replace(rows.sample, values=rows.sample.values[:, indices])
        subset = ModelSpecification.resolve([features[i] for i in indices], class_count, config, sample.values, {}, {})
        own_rows = rows.with_batch(sample)
        fit = fit_model(subset, own_rows)
        held_out = cross_validate(subset, own_rows, fit, 1, lambda stage: None, nests_threshold=False)
        return estimate_metrics(held_out.sketches)

    before, after = validate([]), validate(dates)
    if after["log_loss"].value > (1 - _MIN_GAIN) * before["log_loss"].value:
        return None
    return DateGain(dates, [each.label for each in derived], before, after)
