"""From a fitted pipeline and a table to a checked `ModelArtifact`."""

import os
import warnings
from datetime import UTC, datetime
from typing import Any

import numpy as np
import sklearn

from logitserve.evaluation.drift import compute_histogram, compute_probability_histograms
from logitserve.exceptions import InputError, LogitserveError
from logitserve.interop.options import ImportOptions
from logitserve.interop.pipelines.collocation import Collocation
from logitserve.interop.pipelines.covariance import NoCovarianceError, compute_covariance, get_logit_weights
from logitserve.interop.pipelines.runner import PipelineRunner
from logitserve.interop.pipelines.sample import Sample, format_category, read_sample
from logitserve.interop.pipelines.tracing import Factor, Source, check_transforms, trace_steps
from logitserve.interop.pipelines.unwrapping import PipelineParts, load_pipeline, make_version_error, unwrap_estimator
from logitserve.interop.verification import TOLERANCE, check_probabilities
from logitserve.messages import Message, MessageLike, Notifier, Option
from logitserve.model.artifact import Covariance, ImportSummary, ModelArtifact
from logitserve.model.design import split_rows
from logitserve.model.encoding import Encoder, Encoding, Imputer
from logitserve.model.examples import choose_example
from logitserve.model.features import Floats, Number
from logitserve.model.names import format_list
from logitserve.model.predictor import Predictor
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import Table

_PROBE_ROW_COUNT = 500
_ROWS_PER_CHUNK = 10_000


def import_pipeline(
    name: str, pipeline: Any, source: Any, options: ImportOptions, reading: ReadOptions, notify: Notifier
) -> ModelArtifact:
    """`pipeline` is a fitted estimator, or the path of a joblib or skops file. `source` is a table of its inputs."""
    if source is None:
        raise InputError(t"Pass {Option('data')} with rows that the pipeline takes, ideally its training table.")
    estimator, saved_version = load_pipeline(pipeline) if isinstance(pipeline, str | os.PathLike) else (pipeline, None)
    notes: list[MessageLike] = []  # `notify` may warn, so it is called once warnings are no longer ignored.
    try:
        with warnings.catch_warnings(action="ignore"):  # Probes hold unknown levels, of which the steps warn.
            parts = unwrap_estimator(estimator)
            model = _convert_estimator(name, estimator, parts, source, options, reading, notes)
    except LogitserveError:
        raise
    except (AttributeError, TypeError, ValueError) as error:
        raise make_version_error("The pipeline cannot be run", error, saved_version) from error
    if saved_version:
        notify(
            f"The pipeline was saved by scikit-learn {saved_version}. "
            f"The check uses {sklearn.__version__}, which may read it differently."
        )
    if parts.samplers:
        notify(
            t"The pipeline was fitted on rows from {format_list(parts.samplers)}, so its probabilities are "
            t"probably miscalibrated. Correct them with: logitserve recalibrate {name} FILE"
        )
    for note in notes:
        notify(note)
    return model


def _convert_estimator(
    name: str,
    estimator: Any,
    parts: PipelineParts,
    source: Any,
    options: ImportOptions,
    reading: ReadOptions,
    notes: list[MessageLike],
) -> ModelArtifact:
    classes = [format_category(label) for label in parts.classifier.classes_.tolist()]
    with open_table(source, reading, [*getattr(parts.first_step, "feature_names_in_", [])]) as table:
        sources = [Source(column) for column in _list_input_names(parts, table, options.target, notes)]
        columns = trace_steps(parts.transformers, [(Factor(each),) for each in sources])
        check_transforms(columns)
        used = {factor.source for column in columns for factor in column}
        runner = PipelineRunner(estimator, parts, sources, [each for each in sources if each in used])
        sample = read_sample(table, runner, classes, options.target)
        notes += table.notes

    features = list(sample.features.values())
    imputers = _make_imputers(runner, sample)
    collocation = Collocation(sample.features, imputers, sample.values)
    terms, mapping = collocation.solve(columns, runner.transform)
    mapping = np.column_stack([np.eye(len(mapping), 1), mapping])  # for the classifier's intercept
    encoding = Encoding(terms=terms, imputers=imputers)
    classes, sign = (classes[::-1], -1) if parts.positive_index == 0 else (classes, 1)
    model = ModelArtifact(
        name=name,
        description=options.description or f"Predicts {options.target or 'a class'}. Imported from scikit-learn.",
        trained_at=datetime.now(UTC),
        target=options.target or "target",
        classes=classes,
        spellings=[classes],
        has_text_classes=isinstance(parts.classifier.classes_[0], str),
        threshold=parts.threshold if len(classes) == 2 else None,
        features=features,
        example=choose_example(features, sample.values),
        encoding=encoding.model_copy(update={"means": _compute_means(Encoder(features, encoding), sample.values)}),
        weights=(sign * get_logit_weights(parts.classifier) @ mapping.T).tolist(),
        covariance=_convert_covariance(runner, sample, mapping, notes),
        imported=ImportSummary(source="scikit-learn", rows=len(sample.values), description=_describe_steps(parts)),
        histograms={each.name: compute_histogram(each, x) for each, x in zip(features, sample.values.T, strict=True)},
    )
    _check_model(model, runner, collocation.sample_nodes(_PROBE_ROW_COUNT), None)
    probabilities = _check_model(model, runner, sample.values, sample.cells)
    histograms = compute_probability_histograms(classes, probabilities)
    return model.model_copy(
        update={"threshold": model.resolve_threshold(options.threshold), "probability_histograms": histograms}
    )


def _list_input_names(parts: PipelineParts, table: Table, target: str | None, notes: list[MessageLike]) -> list[str]:
    if hasattr(parts.first_step, "feature_names_in_"):
        return list(parts.first_step.feature_names_in_)
    target_index = None if target is None else table.require_column(target, "target")
    names = [name for index, name in enumerate(table.names or []) if index != target_index]
    if len(names) != (count := parts.first_step.n_features_in_):
        raise InputError(
            t"The pipeline was fitted on {count} columns without names, so {table.source} must have a header with "
            t"exactly those, in order, beside {Option('target')}. It has: {format_list(names, 40) or 'no header'}."
        )
    notes.append(f"The pipeline has no column names, so its inputs are read as: {format_list(names, 40)}.")
    return names


def _make_imputers(runner: PipelineRunner, sample: Sample) -> list[Imputer]:
    imputers = []
    for source, feature, column in zip(runner.used_sources, sample.features.values(), sample.values.T, strict=True):
        if isinstance(feature, Number) and feature.nullable:
            given = feature.to_model_scale(column[~np.isnan(column)]) if np.isfinite(column).any() else np.zeros(1)
            mean = given.mean() if source.fill_value is None else source.fill_value
            imputers.append(Imputer(field=feature.name, mean=mean, residual_variance=given.var()))
    return imputers


def _compute_means(encoder: Encoder, values: Floats) -> list[float]:
    chunks = split_rows(len(values), _ROWS_PER_CHUNK)
    totals = np.sum([encoder.encode(values[rows]).to_csr().sum(axis=0) for rows in chunks], axis=0)
    return list((totals / len(values)).tolist())


def _convert_covariance(
    runner: PipelineRunner, sample: Sample, mapping: Floats, notes: list[MessageLike]
) -> Covariance | None:
    if sample.labels is None:
        notes.append(Message(t"The model has no intervals. They need the training table and {Option('target')}."))
        return None
    if not (is_labelled := sample.labels >= 0).any():
        classes = format_list([format_category(label) for label in runner.parts.classifier.classes_.tolist()])
        notes.append(f"The model has no intervals, because the target holds none of its classes: {classes}.")
        return None
    try:
        inputs = runner.transform(sample.values[is_labelled])
        covariance = compute_covariance(runner.parts.classifier, inputs, sample.labels[is_labelled])
    except NoCovarianceError as reason:
        notes.append(f"The model has no intervals, because {reason}.")
        return None
    mapping = np.kron(np.eye(len(covariance) // mapping.shape[1]), mapping)
    return Covariance.from_matrix(mapping @ covariance @ mapping.T)


def _check_model(model: ModelArtifact, runner: PipelineRunner, values: Floats, cells: Any) -> Floats:
    """The model's probabilities, if they and its predictions are the pipeline's."""
    inputs = runner.build_input(values, cells)
    predictions = Predictor(model).predict(values, intervals=False)
    order = slice(None, None, -1 if runner.parts.positive_index == 0 else 1)
    expected = runner.estimator.predict_proba(inputs)[:, order]

    def get_row(index: int) -> object:
        return inputs.iloc[index].to_dict() if runner.has_names else inputs[index].tolist()

    check_probabilities(predictions.probabilities, expected, "The import differs from the pipeline", get_row)
    if model.threshold is not None:
        differs = runner.parts.classifier.classes_[order][predictions.predicted] != runner.estimator.predict(inputs)
        if (differs & (np.abs(expected[:, 1] - model.threshold) > TOLERANCE)).any():
            raise InputError(f"The pipeline does not predict {model.positive} from the threshold {model.threshold:g}.")
    return predictions.probabilities


def _describe_steps(parts: PipelineParts) -> str:
    return " → ".join(type(step).__name__ for step in [*parts.transformers, parts.classifier])
