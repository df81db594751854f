"""Training a model in Python."""

from functools import partial
from typing import Unpack

from logitserve.api.model import Model
from logitserve.exceptions import emit_warning
from logitserve.keywords import ColumnKeywords, SourceKeywords, TableSource, TrainingKeywords, document_options
from logitserve.messages import Message, Notifier
from logitserve.options import parse_options
from logitserve.store.publishing import check_name, compute_version
from logitserve.store.versions import Directory, Store
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.options import ColumnOptions


class _TrainKeywords(ColumnKeywords, TrainingKeywords, SourceKeywords): ...


@document_options(ColumnOptions, TrainingConfig, SourceOptions)
def train(
    data: TableSource | None = None,
    *,
    name: str = "model",
    models_directory: Directory = None,
    notify: Notifier = emit_warning,
    on_read: Notifier = lambda summary: None,
    **options: Unpack[_TrainKeywords],
) -> Model:
    """Fit and cross-validate a model on `data`: a path or a DataFrame. Nothing is stored until `Model.save`.

    `options` are those of `logitserve train`. `on_read` gets the summary of how each column was read, before
    the fit starts. A retrain inherits nullability and pooling from the version served in `models_directory`.
    """
    from logitserve.training.pipeline import train_model
    from logitserve.training.promotion import find_regressions
    from logitserve.training.schema.dataset_summary import describe_dataset
    from logitserve.training.schema.loading import open_dataset

    check_name(name)
    column_options, config, read_options = parse_options(options, ColumnOptions, TrainingConfig, SourceOptions)
    store = Store.from_directory(models_directory)
    served = store.find_served(name)
    with open_dataset(name, data, column_options, config, read_options, served, notify) as dataset:
        on_read(describe_dataset(dataset))
        result = train_model(name, dataset, dataset.default_config.override(config))
    for warning in result.warnings:
        notify(Message("Warning: ", warning))
    check = partial(find_regressions, result, config)
    return Model(result.artifact, compute_version(result.artifact), result.files, store, check)
