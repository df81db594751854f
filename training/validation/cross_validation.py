"""The final fit and its held-out predictions. Everything that depends on the labels is fitted inside the folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from logitserve.evaluation.sketch import PredictionSketch
from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.encoding import make_regressor_terms
from logitserve.model.features import Floats, Integers
from logitserve.training.data.dataset import Batch, add_lists
from logitserve.training.data.folds import FOLD_COUNT, FoldRule, assign_stratified_folds
from logitserve.training.data.prevalence import weight_to_population
from logitserve.training.options import DEFAULT_L2
from logitserve.training.solvers.fit import Fit, PointModel
from logitserve.training.solvers.fitting import ProgressCallback, fit_model, fit_streamed_models
from logitserve.training.solvers.separation import NoFiniteFitError
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet
from logitserve.training.validation.held_out import FoldModels, HeldOut


@dataclass(frozen=True)
class _Split:
    batch: Batch
    folds: Integers
    rule: FoldRule

    def take_training_rows(self, fold: int) -> Batch:
        return self.batch.take(self.rule.find_training_rows(self.folds, fold))


def choose_repeat_count(specification: ModelSpecification, rows: TrainingSet) -> int:
    """A repeat steadies the metrics of a small table, and adds little to those of a large one."""
    sample, config = rows.sample, specification.config
    if rows.stream is not None or sample.times is not None or sample.counts is not None:
        return 1
    weight_count = max(1, specification.count_weights(make_regressor_terms(specification.features)))
    max_count = min(10, 50_000 // len(sample)) if config.is_linear else min(3, 1000 // len(sample))
    return max(1, min(max_count, 2_000_000_000 // (max(len(sample), weight_count) * weight_count**2)))


def cross_validate(
    specification: ModelSpecification,
    rows: TrainingSet,
    fit: Fit,
    repeat_count: int,
    report_progress: ProgressCallback,
    *,
    nests_threshold: bool,
) -> HeldOut:
    """Validate `fit`, whose rows are in memory.

    With `nests_threshold`, a fold's threshold comes from a cross-validation inside it.
    """
    validator = _Validator(specification, rows, fit, report_progress)
    predictions, sketches = [], []
    for repeat in range(repeat_count):
        split = validator.split_rows(rows.sample)
        models = validator.fit_folds(split, f"repeat {repeat + 1} of {repeat_count}", nests_threshold=nests_threshold)
        if not models.thresholds:
            summarize_folds = partial(models.summarize_folds, split.batch, split.folds)
            models = _set_thresholds(models, specification, summarize_folds)
        predictions.append(models.predict(split.batch, split.folds))
        sketches.append(models.summarize(split.batch, split.folds))
    held_out = _build_held_out(specification, split.batch, predictions, sketches, len(models.models))
    return replace(held_out, penalised_fold_count=validator.penalised_fold_count)


def cross_validate_stream(
    specification: ModelSpecification, rows: TrainingSet, report_progress: ProgressCallback
) -> tuple[Fit, HeldOut]:
    """The fit on every row comes from the same passes as those of the folds."""
    rule = FoldRule.from_sample(rows.sample, specification.config.seed, is_clustered=rows.are_dependent)
    rows = replace(rows, fold_rule=rule)
    folds = _list_usable_folds(rows.reduce(partial(_count_classes, rule, specification.class_count)), rule)
    fit, *fold_fits = fit_streamed_models(specification, rows, folds, report_progress)
    report_progress("held-out predictions")
    point_models = {fold: each.model for fold, each in zip(folds, fold_fits, strict=True)}
    models = FoldModels(point_models, specification.class_count, rows.are_dependent, specification.sampling)
    summarize_folds = partial(rows.reduce, partial(_call_with_folds, models.summarize_folds, rule), add_lists)
    models = _set_thresholds(models, specification, summarize_folds)
    sketch = rows.reduce(partial(_call_with_folds, models.summarize, rule))
    sample, sample_folds = rule.assign_folds(rows.sample)
    return fit, _build_held_out(specification, sample, [models.predict(sample, sample_folds)], [sketch], len(folds))


class _Validator:
    def __init__(
        self, specification: ModelSpecification, rows: TrainingSet, fit: Fit, report_progress: ProgressCallback
    ) -> None:
        self._specification, self._rows = replace(specification, is_fold=True), rows
        self._fit, self._report_progress = fit, report_progress
        self._rng = np.random.default_rng(specification.config.seed)
        self.penalised_fold_count = 0

    def split_rows(self, batch: Batch, seed_offset: int = 0) -> _Split:
        seed = self._specification.config.seed + seed_offset
        rule = FoldRule.from_sample(batch, seed, is_clustered=self._rows.are_dependent)
        if rule.splits_counts or rule.time_bounds is not None:
            return _Split(*rule.assign_folds(batch), rule)
        return _Split(batch, assign_stratified_folds(batch.labels, batch.groups, self._rng), rule)

    def fit_folds(self, split: _Split, stage: str, *, nests_threshold: bool, is_inner: bool = False) -> FoldModels:
        class_count, sensitivity = self._specification.class_count, self._specification.config.sensitivity
        models, thresholds = {}, {}
        folds = _list_usable_folds(_tabulate_classes(split.batch, split.folds, class_count), split.rule)
        # The other trainers catch warnings, which is not thread-safe.
        map_folds = self._rows.map_fits if self._specification.config.solver == "newton" else map
        for fold, (model, is_penalised) in zip(folds, map_folds(partial(self._fit_fold, split), folds), strict=True):
            self._report_progress(f"{stage}, fold {fold + 1}")
            models[fold] = model
            self.penalised_fold_count += is_penalised and not is_inner
            if nests_threshold and sensitivity is not None:
                inner = self.split_rows(split.take_training_rows(fold), seed_offset=1)
                inner_models = self.fit_folds(inner, stage, nests_threshold=False, is_inner=True)
                thresholds[fold] = inner_models.summarize(inner.batch, inner.folds).find_threshold(sensitivity)
        return FoldModels(models, class_count, self._rows.are_dependent, self._specification.sampling, thresholds)

    def _fit_fold(self, split: _Split, fold: int) -> tuple[PointModel, bool]:
        """The model, and whether it needed the default penalty in place of none."""
        rows = self._rows.with_batch(split.take_training_rows(fold))
        try:
            return fit_model(self._specification, rows, self._fit).model, False
        except NoFiniteFitError:
            return fit_model(self._specification.with_config(l2=DEFAULT_L2), rows).model, True


def _call_with_folds[T](function: Callable[[Batch, Integers], T], rule: FoldRule, batch: Batch) -> T:
    return function(*rule.assign_folds(batch))


def _count_classes(rule: FoldRule, class_count: int, batch: Batch) -> Integers:
    return _tabulate_classes(*rule.assign_folds(batch), class_count)


def _tabulate_classes(batch: Batch, folds: Integers, class_count: int) -> Integers:
    """The rows of each class in each fold, from the fold −1 on."""
    cells = (folds + 1) * class_count + batch.labels
    return np.bincount(cells, minlength=(FOLD_COUNT + 1) * class_count).reshape(-1, class_count)


def _list_usable_folds(class_counts: Integers, rule: FoldRule) -> list[int]:
    """The folds that have a test row, and a training row of every class. Their test rows must hold every class too."""
    indices = np.arange(-1, FOLD_COUNT)
    folds = [
        fold
        for fold in range(FOLD_COUNT)
        if class_counts[fold + 1].any() and class_counts[rule.find_training_rows(indices, fold)].any(axis=0).all()
    ]
    if class_counts[[fold + 1 for fold in folds]].any(axis=0).all():
        return folds
    if rule.time_bounds is not None:
        raise InputError(
            t"With {Option('time')}, every class needs rows in the later half of the table, and rows at an earlier "
            t"time than those. Add rows, or omit {Option('time')}."
        )
    raise InputError(t"The rows of a class all fall in one fold. Add rows, or change {Option('seed')}.")


def _get_fixed_threshold(specification: ModelSpecification) -> float | None:
    return None if specification.class_count > 2 else specification.config.fixed_threshold


def _set_thresholds(
    models: FoldModels, specification: ModelSpecification, summarize_folds: Callable[[], list[PredictionSketch]]
) -> FoldModels:
    """For a target sensitivity, each fold's threshold comes from the held-out predictions of the other folds."""
    if (sensitivity := specification.config.sensitivity) is None:
        return replace(models, thresholds=dict.fromkeys(models.models, _get_fixed_threshold(specification)))
    sketches = dict(zip(models.models, summarize_folds(), strict=True))
    thresholds = {}
    for fold, own in sketches.items():
        others = [sketch for other, sketch in sketches.items() if other != fold and sketch.class_counts[1]]
        thresholds[fold] = reduce(add, others or [own]).find_threshold(sensitivity)
    return replace(models, thresholds=thresholds)


def _build_held_out(
    specification: ModelSpecification,
    sample: Batch,
    predictions: Sequence[tuple[Floats, Integers]],
    sketches: list[PredictionSketch],
    fold_count: int,
) -> HeldOut:
    threshold, sensitivity = _get_fixed_threshold(specification), specification.config.sensitivity
    if sensitivity is not None:
        threshold = reduce(add, sketches).find_threshold(sensitivity)
    probabilities, predicted = map(np.array, zip(*predictions, strict=True))
    sample = weight_to_population(sample, specification.sampling)
    return HeldOut(sample, probabilities, predicted, sketches, threshold, fold_count)
