"""A model's effect table as CSV."""

import polars as pl

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.effect_table import EffectRow, compute_effect_table
from logitserve.tables.formulas import escape_formulas


def export_table(model: ModelArtifact) -> str:
    option = Option("format", "table")
    if model.positive is None:
        raise InputError(t"{option} is for two classes, but {model.name} has {len(model.classes)}. Export it as SQL.")
    if model.training is None:
        raise InputError(t"{option} is for a trained model, but {model.name} was imported. Export it as SQL.")
    rows = [list(map(_format_cell, row)) for row in compute_effect_table(model)]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(EffectRow._fields, pl.String), orient="row")
    return pl.DataFrame(list(map(escape_formulas, frame))).write_csv()


def _format_cell(cell: str | float | None) -> str | None:
    """A number keeps every digit, so that the table reproduces the predictions."""
    return cell if cell is None or isinstance(cell, str) else repr(float(cell)).removesuffix(".0")
