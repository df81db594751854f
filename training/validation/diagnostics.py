"""Whether a table can be validated, and what to warn of in a trained model."""

import numpy as np

from logitserve.evaluation.metrics import FEW_CLUSTERS
from logitserve.exceptions import InputError
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Date
from logitserve.model.names import format_list
from logitserve.store.compatibility import beats_baseline
from logitserve.training.data.dataset import Dataset
from logitserve.training.data.folds import FOLD_COUNT
from logitserve.training.options import DEFAULT_L2
from logitserve.training.solvers.training_set import TrainingSet
from logitserve.training.validation.held_out import HeldOut

_EVENTS_PER_TERM = 10
_MIN_PLAUSIBLE_LOSS = 0.05  # of the baseline's log-loss. Tumor has 0.16.


def check_class_sizes(dataset: Dataset, rows: TrainingSet) -> None:
    """Each class needs a row for every fold; where rows are grouped, a group that holds it."""
    sizes, unit = dataset.class_counts, Message("rows")
    if sizes.min() >= FOLD_COUNT and rows.are_dependent and dataset.is_in_memory:
        sample = dataset.sample
        sizes = np.array([len(np.unique(sample.groups[sample.labels == index])) for index in range(len(sizes))])
        unit = Message(t"ids (see {Option('id')})" if dataset.id_columns else "distinct rows")
    if sizes.min() < FOLD_COUNT:
        raise InputError(
            t"The class {dataset.classes[sizes.argmin()]} of the target {dataset.target} is too small to evaluate: "
            t"it has {sizes.min()} {unit}, and needs {FOLD_COUNT}. "
            t"Add rows, merge it with another class, or change {Option('target')}."
        )


def find_warnings(model: ModelArtifact, held_out: HeldOut, degrees_of_freedom: float) -> list[MessageLike]:
    training, warnings = model.training, list[MessageLike]()
    assert training is not None
    rarest, event_count = min(training.class_counts.items(), key=lambda item: item[1])
    # A learnt penalty already fits the size of each term to the rows, so such a term counts once.
    term_count = round(degrees_of_freedom / (len(model.classes) - 1))
    if training.terms != "linear":
        term_count = min(term_count, len(model.encoding.terms))
    if event_count < _EVENTS_PER_TERM * term_count:
        warnings.append(
            f"Too few events: the rarest class, {rarest}, has {event_count:,} rows for {term_count:,} terms. "
            f"With under {_EVENTS_PER_TERM} a term, odds ratios and intervals are unstable."
        )
    used = {name for variable in model.encoding.derived for name in variable.sources}
    if unused := [each.label for each in model.features if isinstance(each, Date) and each.name not in used]:
        warnings.append(
            t"The model learnt nothing from {format_list(unused)}. Omit {Option('date')} there, "
            t"so that callers need not send a date that has no effect."
        )
    if not beats_baseline(model):
        warnings.append("On held-out rows the model is no better than the baseline. Do not rely on it.")
    if model.metrics["log_loss"].value < _MIN_PLAUSIBLE_LOSS * model.baseline["log_loss"]:
        warnings.append(
            "On held-out rows the fields together give almost every label. If any of them is recorded afterwards, "
            "or the label is computed from them, these metrics are too good: leave those fields out."
        )
    if training.group_count is not None and training.group_count < FEW_CLUSTERS:
        warnings.append(
            f"The rows come from only {training.group_count} ids, so the standard errors are widened and approximate."
        )
    if not training.converged:
        warnings.append(
            t"Gradient descent stopped after {training.iterations:,} iterations and has not converged, so the weights "
            t"and intervals are inexact. Raise {Option('iterations')}, or omit {Option('learning_rate')}."
        )
    if held_out.penalised_fold_count:
        warnings.append(
            f"{held_out.penalised_fold_count} of the {training.folds * training.repeats} folds had no finite fit on "
            f"their own (separation or collinearity), and were fitted with the default l2 of {DEFAULT_L2}."
        )
    return [*warnings, *_find_threshold_warnings(model)]


def _find_threshold_warnings(model: ModelArtifact) -> list[Message]:
    """A warning where the default threshold misses most of a rare positive class, which accuracy hides."""
    training, sensitivity = model.training, model.metrics.get("sensitivity")
    if training is None or sensitivity is None or training.threshold_rule != "default" or sensitivity.value >= 0.5:
        return []
    if training.class_shares[1] > 0.25:
        return []
    return [
        Message(
            t"At a threshold of {model.threshold:g}, the model catches {sensitivity.value:.0%} of the "
            t'"{model.positive}" cases. To catch more, train with {Option("sensitivity", 0.8)} or another share, '
            t"or with {Option('cost_ratio')}."
        )
    ]
