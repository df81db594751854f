"""From a dataset to a model with its held-out metrics, its card and its estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
from tqdm import tqdm

from logitserve.evaluation.baseline import add_drift_baseline
from logitserve.evaluation.metrics import compute_baseline, estimate_metrics
from logitserve.evaluation.sketch import multiply_weights
from logitserve.interop.estimator import dump_estimator
from logitserve.messages import MessageLike
from logitserve.model.artifact import Covariance, Estimate, ModelArtifact, TrainingSummary
from logitserve.model.decisions import PointScale, match_class, require_two_classes
from logitserve.model.encoding import Encoder, Encoding
from logitserve.model.examples import choose_example
from logitserve.model.reasons import compute_regressor_means
from logitserve.reports.card.page import render_card
from logitserve.training.data.dataset import Batch, Dataset
from logitserve.training.data.prevalence import ClassSampling, weight_to_population
from logitserve.training.options import TWO_CLASS_OPTIONS, TrainingConfig
from logitserve.training.solvers.covariance import Uncertainty, estimate_uncertainty
from logitserve.training.solvers.fit import Fit
from logitserve.training.solvers.fitting import ProgressCallback, fit_model
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet
from logitserve.training.validation.cross_validation import choose_repeat_count, cross_validate, cross_validate_stream
from logitserve.training.validation.diagnostics import check_class_sizes, find_warnings
from logitserve.training.validation.dominance import describe_dominant_field, find_dominant_field
from logitserve.training.validation.held_out import HeldOut


@dataclass(frozen=True)
class TrainingResult:
    artifact: ModelArtifact
    files: dict[str, bytes]
    warnings: Sequence[MessageLike]
    held_out: HeldOut

    @property
    def sample(self) -> Batch:
        """The rows of `held_out.probabilities`."""
        return self.held_out.sample


@dataclass(frozen=True)
class _ValidatedFit:
    fit: Fit
    held_out: HeldOut

    def estimate_metrics(self) -> dict[str, Estimate]:
        return estimate_metrics(self.held_out.sketches, self.fit.degrees_of_freedom)


def train_model(name: str, dataset: Dataset, config: TrainingConfig) -> TrainingResult:
    # Threads over folds and batches scale better than those of BLAS, which also spin while they wait.
    with threadpool_limits(1, "blas"):
        return _train_model(name, dataset, config)


def _train_model(name: str, dataset: Dataset, config: TrainingConfig) -> TrainingResult:
    for option in TWO_CLASS_OPTIONS:
        if getattr(config, option) is not None:
            require_two_classes(option, dataset.classes)
    adverse = config.adverse and match_class("adverse", config.adverse, dataset.classes, dataset.spellings)
    specification = ModelSpecification.from_dataset(dataset, config)
    if config.prevalence is not None:
        specification = replace(specification, sampling=ClassSampling.from_prevalence(dataset, config.prevalence))
    if config.solver != "newton" and not dataset.is_in_memory:
        dataset = replace(dataset, sample=Batch.concatenate(dataset.reduce(_wrap_batch)), batches=None)
    rows = TrainingSet.from_dataset(dataset)
    check_class_sizes(dataset, rows)

    with tqdm(bar_format="Fitting [{elapsed}]: {desc}", disable=None, leave=False) as bar:
        report_progress = bar.set_description_str
        result, linear_result = _fit_and_validate(specification, rows, report_progress)
        report_progress("standard errors")
        uncertainty = estimate_uncertainty(
            result.fit, rows, is_clustered=dataset.is_clustered, has_learnt_penalties=not config.is_linear
        )
    summary = _summarize_training(dataset, config, result, uncertainty, linear_result)
    artifact = _build_artifact(name, dataset, rows.sample, specification.sampling, result, uncertainty, summary)
    points = None if config.points is None else PointScale.from_text(config.points)
    artifact = artifact.model_copy(update={"adverse": adverse, "points": points})
    if not dataset.is_recipe:
        artifact = artifact.model_copy(update={"dominant_field": find_dominant_field(artifact, rows.sample)})
    warnings = find_warnings(artifact, result.held_out, result.fit.degrees_of_freedom)
    cautions = [*warnings, *describe_dominant_field(artifact)]
    card = render_card(artifact, result.held_out.sketches, dataset.notes, cautions, result.fit.cost_history)
    files = {"estimator.joblib": dump_estimator(artifact), "report.html": card.encode()}
    return TrainingResult(artifact, files, warnings, result.held_out)


def _wrap_batch(batch: Batch) -> list[Batch]:
    return [batch]


def _fit_and_validate(
    specification: ModelSpecification, rows: TrainingSet, report_progress: ProgressCallback
) -> tuple[_ValidatedFit, _ValidatedFit | None]:
    """The model, and for an additive one the linear model on the same folds."""
    config, repeat_count = specification.config, choose_repeat_count(specification, rows)
    # Nested folds take five times as long, and with few rows for each period they may leave a class untested.
    nests_threshold = config.is_linear and rows.sample.times is None

    def validate(each: ModelSpecification, report: ProgressCallback) -> _ValidatedFit:
        if rows.stream is None:
            report("all rows")
            fit = fit_model(each, rows)
            held_out = cross_validate(each, rows, fit, repeat_count, report, nests_threshold=nests_threshold)
        else:
            fit, held_out = cross_validate_stream(each, rows, report)
        return _ValidatedFit(fit, held_out)

    result = validate(specification, report_progress)
    if config.is_linear:
        return result, None
    return result, validate(specification.to_linear(), lambda stage: report_progress(f"the linear model, {stage}"))


def _summarize_training(
    dataset: Dataset,
    config: TrainingConfig,
    result: _ValidatedFit,
    uncertainty: Uncertainty,
    linear_result: _ValidatedFit | None,
) -> TrainingSummary:
    weighted_counts = result.held_out.sketches[0].class_counts
    return TrainingSummary(
        rows=dataset.row_count,
        class_counts=dict(zip(dataset.classes, dataset.class_counts.tolist(), strict=True)),
        class_shares=(weighted_counts / weighted_counts.sum()).tolist(),
        terms="linear" if config.is_linear else config.terms or "auto",
        trainer=config.solver,
        l2=config.penalty,
        learning_rate=config.learning_rate,
        iterations=result.fit.iteration_count,
        converged=result.fit.is_converged,
        threshold_rule=config.threshold_rule,
        sensitivity=config.sensitivity,
        cost_ratio=config.cost_ratio,
        prevalence=config.prevalence,
        folds=result.held_out.fold_count,
        repeats=len(result.held_out.sketches),
        seed=config.seed,
        covariance_type=uncertainty.type,
        group_count=uncertainty.group_count,
        count_column=dataset.count_column,
        weight_column=dataset.weight_column,
        time_column=dataset.time_column,
        linear_metrics={} if linear_result is None else linear_result.estimate_metrics(),
        effective_degrees={} if config.is_linear else result.fit.compute_field_degrees(),
    )


def _add_means(fit: Fit, sample: Batch) -> Encoding:
    """Return the encoding with the average row, which contributions and reasons are measured from."""
    means = {"means": fit.model.compute_column_means(sample).tolist()}
    if any(imputer.weights for imputer in fit.encoding.imputers):
        encoder, row_weights = Encoder(fit.features, fit.encoding), multiply_weights(sample.counts, sample.weights)
        means["regressor_means"] = compute_regressor_means(encoder, sample.values, row_weights).tolist()
    return fit.encoding.model_copy(update=means)


def _build_artifact(
    name: str,
    dataset: Dataset,
    sample: Batch,
    sampling: ClassSampling | None,
    result: _ValidatedFit,
    uncertainty: Uncertainty,
    summary: TrainingSummary,
) -> ModelArtifact:
    fit, sample = result.fit, weight_to_population(sample, sampling)
    model = fit.model.adjust_to_population(sampling)
    artifact = ModelArtifact(
        name=name,
        description=dataset.description,
        trained_at=datetime.now(UTC),
        provenance=dataset.provenance,
        target=dataset.target,
        classes=dataset.classes,
        spellings=dataset.spellings,
        has_text_classes=dataset.has_text_classes,
        id_columns=dataset.id_columns,
        threshold=result.held_out.threshold,
        features=list(fit.features),
        example=choose_example(dataset.features, sample.values, sample.counts),
        encoding=_add_means(fit, sample),
        weights=model.weights.tolist(),
        covariance=Covariance.from_matrix(uncertainty.covariance),
        metrics=result.estimate_metrics(),
        baseline=compute_baseline(result.held_out.sketches[0].class_counts),
        training=summary,
    )
    probabilities = model.compute_probabilities(sample.values)
    return add_drift_baseline(artifact, sample.values, probabilities, sample.counts, sample.weights, dataset.row_count)
