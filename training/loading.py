"""From a user's table and config to a dataset, by a recipe or by inference."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from logitserve.exceptions import InputError
from logitserve.messages import Notifier, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.scoring.layout import list_expected_names
from logitserve.store.provenance import create_provenance
from logitserve.tables.sources import open_table
from logitserve.tables.table import Table
from logitserve.tables.total_row import detect_total_row
from logitserve.training import exam, tumor
from logitserve.training.data.dataset import Dataset
from logitserve.training.schema.config import Config
from logitserve.training.schema.type_inference import infer_dataset

RECIPES = {recipe.name: recipe for recipe in (exam.RECIPE, tumor.RECIPE)}


@contextmanager
def open_dataset(name: str, config: Config, served: ModelArtifact | None, notify: Notifier) -> Iterator[Dataset]:
    """The dataset for the model `name`, whose batches can be iterated until the context exits."""
    recipe, source, target = RECIPES.get(name), config.data, config.options.target
    if recipe is None and (source is None or not target):
        raise InputError(t"To train {name}, pass {Option('data')} and {Option('target')}, or train exam or tumor.")
    read_dataset = recipe.read_dataset if recipe else infer_dataset
    expected = list_expected_names(recipe.features) if recipe else [target or ""]
    path = recipe.data if recipe and source is None else source
    with open_table(path, config.reading, expected, multipass=True) as table, detect_total_row(table):
        dataset = read_dataset(table, config, served)
        for note in table.notes:
            notify(note)
        if recipe and source is None:
            dataset = replace(dataset, description=f"{dataset.description} {recipe.provenance}")
        yield replace(dataset, has_text_classes=_has_text_classes(table, dataset), provenance=create_provenance(path))


def _has_text_classes(table: Table, dataset: Dataset) -> bool:
    """A delimited file has no dtypes: it writes the number 1 and the text "1" alike."""
    if table.delimiter is not None or dataset.target not in (names := table.names or []):
        return False
    return table.head.get_column(names.index(dataset.target)).dtype in (pl.String, pl.Categorical, pl.Enum)
