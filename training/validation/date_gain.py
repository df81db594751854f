"""Whether dates that are no features yet would improve a model, and by how much."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from logitserve.evaluation.metrics import estimate_metrics
from logitserve.model.artifact import Estimate
from logitserve.model.features import Date, Feature
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.fit import Fit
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
    """`candidates` name the dates among `features` that the model does not use. None if they add nothing.

    Only what derives from dates is searched. A search of the other fields would take as long as training itself.
    """
    class_count = int(rows.sample.labels.max()) + 1

    def fit_dates(dates: Collection[str]) -> tuple[ModelSpecification, TrainingSet, Fit]:
        indices = [i for i, each in enumerate(features) if each.name not in candidates or each.name in dates]
        subset, sample = [features[i] for i in indices], replace(rows.sample, values=rows.sample.values[:, indices])
        effects = {feature.name: "linear" for feature in subset if not isinstance(feature, Date)}
        specification = ModelSpecification.resolve(subset, class_count, config, sample.values, effects, {})
        return specification, rows.with_batch(sample), fit_model(specification, rows.with_batch(sample))

    def validate(dates: Collection[str]) -> dict[str, Estimate]:
        held_out = cross_validate(*fit_dates(dates), 1, lambda stage: None, nests_threshold=False)
        return estimate_metrics(held_out.sketches)

    selected = fit_dates(candidates)[2].encoding.derived
    derived = [each for each in selected if not set(each.sources).isdisjoint(candidates)]
    dates = [name for name in candidates if any(name in each.sources for each in derived)]
    if not dates:
        return None
    before, after = validate([]), validate(dates)
    if after["log_loss"].value > (1 - _MIN_GAIN) * before["log_loss"].value:
        return None
    return DateGain(dates, [each.label for each in derived], before, after)
