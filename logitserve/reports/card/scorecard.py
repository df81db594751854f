"""A scorecard as the table that a person adds up."""

from itertools import groupby
from typing import NamedTuple

from logitserve.model.artifact import ModelArtifact
from logitserve.model.effect_table import EffectRow, compute_effect_table
from logitserve.model.features import MAX_MAGNITUDE
from logitserve.reports.contrasts import format_step
from logitserve.reports.formatting import format_value


class ScorecardRow(NamedTuple):
    label: str
    effect: EffectRow


class Scorecard(NamedTuple):
    intercept: EffectRow
    rows_by_variable: dict[str, list[ScorecardRow]]


def build_scorecard(artifact: ModelArtifact) -> Scorecard | None:
    """Return None unless the model was trained as a scorecard."""
    if artifact.training is None or artifact.training.terms != "scorecard":
        return None
    intercept, *rows = compute_effect_table(artifact)
    groups = {str(name): list(group) for name, group in groupby(rows, key=lambda row: row.field)}
    return Scorecard(intercept, {name: _label_rows(own) for name, own in groups.items()})


def _label_rows(rows: list[EffectRow]) -> list[ScorecardRow]:
    cuts = [float(row.value or 0) for row in rows if row.kind == "step"]
    labelled = []
    for row in rows:
        if isinstance(row.value, str):
            label = row.value
        elif row.kind == "step":
            low = None if row.value == -MAX_MAGNITUDE else row.value
            label = format_step(low, next((cut for cut in cuts if cut > (row.value or 0)), None))
        else:
            label = f"code {format_value(row.value or 0, 12)}"
        labelled.append(ScorecardRow(label, row))
    return labelled
