"""Training a model in Python."""

from functools import partial
from typing import Unpack

from logitserve.api.model import Model
from logitserve.exceptions import emit_warning
from logitserve.keywords import ColumnKeywords, SourceKeywords, TableSource, TrainingKeywords, document_options
from logitserve.messages import Message, Notifier
from logitserve.store.publishing import check_name, compute_version
from logitserve.store.versions import Directory, Store
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.config import ConfigSource, load_config
from logitserve.training.schema.options import ColumnOptions


class _TrainKeywords(ColumnKeywords, TrainingKeywords, SourceKeywords): ...


@document_options(ColumnOptions, TrainingConfig, SourceOptions)
def train(
    data: TableSource | None = None,
    *,
    name: str = "model",
    config: ConfigSource = None,
    models_directory: Directory = None,
    notify: Notifier = emit_warning,
    on_read: Notifier = lambda summary: None,
    **options: Unpack[_TrainKeywords],
) -> Model:
    """Fit and cross-validate a model on `data`: a path or a DataFrame. Nothing is stored until `Model.save`.

    `options` are those of `logitserve train`, and override `config`: the path of a TOML file, or its keys as a dict.
    `on_read` gets the summary of how each column was read, before the fit starts. A retrain inherits nullability,
    pooling and the positive class from the version served in `models_directory`.
    """
    from logitserve.training.loading import open_dataset
    from logitserve.training.pipeline import train_model
    from logitserve.training.promotion import find_regressions
    from logitserve.training.schema.dataset_summary import describe_dataset

    check_name(name)
    settings = load_config(config, data, options)
    store = Store.from_directory(settings.file.models_directory if models_directory is None else models_directory)
    served = store.find_served(name)
    with open_dataset(name, settings, served, notify) as dataset:
        on_read(describe_dataset(dataset))
        result = train_model(name, dataset, dataset.default_config.apply_overrides(settings.training))
    for warning in result.warnings:
        notify(Message("Warning: ", warning))
    check = partial(find_regressions, result, settings.training)
    files = result.files | {"config.toml": dataset.config_text.encode()}
    return Model(result.artifact, compute_version(result.artifact), files, store, check)


@document_options(ColumnOptions, TrainingConfig, SourceOptions)
def inspect_table(
    data: TableSource | None = None,
    *,
    config: ConfigSource = None,
    notify: Notifier = emit_warning,
    **options: Unpack[_TrainKeywords],
) -> str:
    """Return the config that `train` infers from the same arguments, as TOML. Nothing is fitted.

    Its comments give the evidence for each column, and any question that `train` would ask.
    """
    from logitserve.training.schema.inspection import describe_table

    return describe_table(load_config(config, data, options), notify)
