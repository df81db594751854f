"""Importing a model in Python."""

from typing import Unpack

from logitserve.api.model import Model
from logitserve.exceptions import emit_warning
from logitserve.interop.options import CoefficientOptions, ImportOptions
from logitserve.keywords import CoefficientKeywords, ImportKeywords, ReadKeywords, TableSource, document_options
from logitserve.messages import Notifier
from logitserve.model.artifact import ModelArtifact
from logitserve.options import parse_options
from logitserve.store.provenance import create_provenance
from logitserve.store.publishing import check_name, compute_version
from logitserve.store.versions import Directory, Store
from logitserve.tables.options import ReadOptions


class _PipelineKeywords(ImportKeywords, ReadKeywords): ...


class _CoefficientKeywords(ImportKeywords, CoefficientKeywords, ReadKeywords): ...


@document_options(ImportOptions, ReadOptions)
def import_sklearn(
    pipeline: object,
    data: TableSource | None = None,
    *,
    name: str = "model",
    models_directory: Directory = None,
    notify: Notifier = emit_warning,
    **options: Unpack[_PipelineKeywords],
) -> Model:
    """Convert a fitted scikit-learn logistic regression or pipeline, and check the result against it on `data`.

    `pipeline` may be the path of a skops or joblib file. A joblib file is a pickle, and loading it runs its code.
    """
    from logitserve.interop.pipelines.conversion import import_pipeline

    check_name(name)
    importing, reading = parse_options(options, ImportOptions, ReadOptions)
    return _wrap_imported(import_pipeline(name, pipeline, data, importing, reading, notify), data, models_directory)


@document_options(ImportOptions, CoefficientOptions, ReadOptions)
def import_coefficients(
    coefficients: TableSource,
    data: TableSource | None = None,
    *,
    name: str = "model",
    models_directory: Directory = None,
    notify: Notifier = emit_warning,
    **options: Unpack[_CoefficientKeywords],
) -> Model:
    """Build a model from a table with the columns `term` and `estimate`. `classes` is (negative, positive).

    `data` is a table that the model takes. It shows which terms are levels where R wrote them, as in `planMonthly`.
    """
    from logitserve.interop.coefficients import import_coefficients

    check_name(name)
    importing, classes, reading = parse_options(options, ImportOptions, CoefficientOptions, ReadOptions)
    artifact = import_coefficients(name, coefficients, importing, classes, reading, notify, data)
    return _wrap_imported(artifact, coefficients, models_directory)


def _wrap_imported(artifact: ModelArtifact, source: TableSource | None, models_directory: Directory) -> Model:
    from logitserve.interop.estimator import dump_estimator
    from logitserve.reports.card.page import render_card

    artifact = artifact.model_copy(update={"provenance": create_provenance(source)})
    files = {"report.html": render_card(artifact).encode(), "estimator.joblib": dump_estimator(artifact)}
    return Model(artifact, compute_version(artifact), files, Store.from_directory(models_directory))
