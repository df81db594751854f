"""A trained model of two classes as rows that add up to a prediction's log-odds, for a paper or a lending system.

Each variable has a grid of points. Every margin is written as its value at the variable's reference, plus one
difference for each point. Multiplying these out gives the intercept, the variables' own rows and the cells of
the interactions.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.design import DesignBuilder
from logitserve.model.features import MAX_MAGNITUDE, UNBOUNDED, Feature, Floats, Number
from logitserve.model.predictor import Z_95
from logitserve.model.terms import Margin

MISSING_VALUE = "(missing)"


class EffectRow(NamedTuple):
    """`low` and `high` bound the 95% interval of `log_odds`. A reference row has none."""

    kind: str
    field: str | None
    value: str | float | None
    field_2: str | None
    value_2: str | float | None
    log_odds: float
    low: float | None
    high: float | None
    points: float | None


class _Point(NamedTuple):
    kind: str
    field: str
    value: str | float | None
    position: float  # on the model's scale, or a level's index; NaN for a missing value


type _Key = tuple[_Point, ...]  # no point for the intercept, and two for a cell


def compute_effect_table(model: ModelArtifact) -> list[EffectRow]:
    """The splines must be piecewise linear and flat beyond their knots, as those of a trained model are."""
    grids = {name: _Grid(model, variable) for name, variable in model.variables.items()}
    contrasts = defaultdict[_Key, Floats](lambda: np.zeros(model.encoding.column_count))
    contrasts[()][0] = 1.0
    for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
        expansions = [grids[margin.field].expand_margin(margin) for margin in term.margins]
        own_points = [grids[margin.field].list_points([margin]) for margin in term.margins]
        for factors in product(*(expansion.items() for expansion in expansions)):
            key = sum((key for key, _ in factors), ())
            if len(key) < 2 or all(point in points for point, points in zip(key, own_points, strict=True)):
                contrasts[key][columns] += reduce(np.kron, [multipliers for _, multipliers in factors])
    keys = [(), *((point,) for grid in grids.values() for point in grid.points), *(k for k in contrasts if len(k) == 2)]
    matrix = np.array([contrasts[key] for key in keys])
    errors = np.zeros(len(keys))
    if model.covariance is not None:
        errors = np.sqrt(np.abs(np.vecdot(matrix @ model.covariance.to_matrix(), matrix)))
    estimates = matrix @ model.weights[0] + 0.0
    return [_build_row(model, *each) for each in zip(keys, estimates.tolist(), errors.tolist(), strict=True)]


def _build_row(model: ModelArtifact, key: _Key, log_odds: float, error: float) -> EffectRow:
    cells: list[tuple[str | None, str | float | None]] = [(point.field, point.value) for point in key]
    first, second, *_ = [*cells, (None, None), (None, None)]
    low, high = (log_odds - Z_95 * error, log_odds + Z_95 * error) if error else (None, None)
    points = None
    if model.points is not None:
        points = (0.0 if key else model.points.offset) - model.adverse_sign * model.points.factor * log_odds
    kind = "interaction" if len(key) == 2 else key[0].kind if key else "intercept"
    return EffectRow(kind, *first, *second, log_odds, low, high, points)


class _Grid:
    """The points of one variable, over all of its margins."""

    def __init__(self, model: ModelArtifact, variable: Feature) -> None:
        self._variable = variable
        imputer = next((each for each in model.encoding.imputers if each.field == variable.name), None)
        self._mean = imputer.mean if imputer else 0.0
        # The row of a code, or of a missing number, replaces the variable's other rows. A number that is imputed
        # from other fields has no such row.
        codes = variable.special if isinstance(variable, Number) else []
        self._replacements = [_Point("special", variable.name, code, code) for code in codes]
        if imputer and variable.nullable and not imputer.weights:
            self._replacements.append(_Point("missing", variable.name, MISSING_VALUE, np.nan))

        margins = [margin for term in model.encoding.terms for margin in term.margins if margin.field == variable.name]
        self.points = self.list_points(margins) if margins else []
        knots = [point.position for point in self.points if point.kind == "knot"]
        # A curve is measured from the knot nearest to a typical row, where it is known best.
        typical = variable.to_model_scale(np.array([variable.decode_json(model.example.get(variable.name))]))[0]
        self._reference_knot = min(knots, key=lambda knot: abs(knot - np.nan_to_num(typical)), default=0.0)

    def list_points(self, margins: Sequence[Margin]) -> list[_Point]:
        points = {point for margin in margins for point in self._list_own_points(margin)}
        return (
            sorted(points, key=lambda point: (point.kind == "missing", point.kind, point.position)) + self._replacements
        )

    def expand_margin(self, margin: Margin) -> dict[_Key, Floats]:
        """Return the margin's columns at the reference, under the empty key, and their change at each point."""
        own_points = self._list_own_points(margin)
        kinds = {point.kind for point in own_points}
        reference = self._reference_knot if "knot" in kinds else 0.0
        if (index := margin.get_reference_column(self._variable)) is not None:
            reference = own_points[index].position
        points = [point for point in self.points if point.kind in kinds and point not in self._replacements]
        positions = np.array([reference, *(point.position for point in points)])
        # A number's own points are not missing, and no code.
        given = np.full(len(positions), MAX_MAGNITUDE) if self._variable.is_number else positions
        given = np.append(given, [point.position for point in self._replacements])
        imputed = np.append(positions, [self._mean] * len(self._replacements))
        base, *columns = (
            DesignBuilder([self._variable], [margin]).build(given[:, None], imputed[:, None]).to_dense()[:, 1:]
        )
        return {(): base} | {
            (point,): each - base for point, each in zip(points + self._replacements, columns, strict=True)
        }

    def _list_own_points(self, margin: Margin) -> list[_Point]:
        """A line that is flat beyond a range is a curve of two knots. Indicators of a number have no points."""
        points = []
        for index, (kind, field, value, _) in enumerate(margin.list_columns(self._variable)):
            if not self._variable.is_number:
                points.append(_Point(kind, field, MISSING_VALUE if value is None else value, index))
            elif kind == "slope" and margin.domain == UNBOUNDED:
                points.append(_Point(kind, field, None, 1.0))
            elif kind == "slope":
                points += [_Point("knot", field, end, end) for end in margin.breakpoints]
            elif kind in ("knot", "step"):
                position = -MAX_MAGNITUDE if value is None else float(value)
                points.append(_Point(kind, field, position, position))
        return points
