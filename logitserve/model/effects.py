"""Each field's and each interaction's effect on the log-odds, on a grid of values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from logitserve.model.artifact import ModelArtifact
from logitserve.model.encoding import Direction, Encoder, Encoding, Imputer
from logitserve.model.features import Feature, Floats, FrozenModel, Number
from logitserve.model.names import format_number
from logitserve.model.predictor import Z_95
from logitserve.model.terms import Margin, ModelTerm, Shape

_CURVE_POINT_COUNT = 33
_SURFACE_POINT_COUNT = 9

_SHAPE_PRECEDENCE: list[Shape] = ["levels", "line", "steps", "curve"]

type _Axis = dict[float | str | None, float]  # each value as it is reported → as it is encoded


class Effect(FrozenModel):
    """Relative to its training mean. A row's effects sum to its log-odds less the baseline."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    term: str
    fields: list[str] = Field(description="One field or derived variable, or the two of an interaction.")
    labels: list[str] = Field(description="Of each of `fields`.")
    class_: str = Field(alias="class", description="Its log-odds are taken against the first class.")
    values: list[list[float | str | None]] = Field(
        description="An axis for each field: ascending raw numbers, then levels or special codes as text. "
        "Null is a missing value."
    )
    log_odds: list[float] = Field(description="At each point of the grid, with the last axis varying fastest.")
    low: list[float] | None = Field(description="Of a pointwise 95% interval. Null without a covariance.")
    high: list[float] | None
    importance: float = Field(description="The approximate standard deviation of the effect in training.")
    is_linear: bool = Field(description="Whether `coefficients` describes it in full, as slopes or contrasts.")
    shape: Shape | Literal["surface"] = Field(description="`surface` for an interaction. A `line` may be of a log.")
    direction: Direction | None = Field(description="The direction that the fit imposed, if any.")


def compute_effects(model: ModelArtifact) -> list[Effect]:
    """For each class but the first, and the most important field or interaction first."""
    groups = defaultdict[frozenset[str], list[tuple[ModelTerm, slice]]](list)
    for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
        groups[frozenset(term.fields)].append((term, columns))
    calculator = _EffectCalculator(model)
    effects = [list(calculator.compute(*zip(*group, strict=True))) for group in groups.values()]
    effects.sort(key=lambda by_class: -sum(effect.importance**2 for effect in by_class))
    return [effect for by_class in effects for effect in by_class]


class _EffectCalculator:
    def __init__(self, model: ModelArtifact) -> None:
        self._model = model
        self._features = model.variables
        self._weights = np.array(model.weights)
        self._means = model.encoding.get_means()
        self._covariance = None if model.covariance is None else model.covariance.to_matrix()

    def compute(self, terms: Sequence[ModelTerm], slices: Sequence[slice]) -> Iterator[Effect]:
        """The sum of `terms`, which have the same fields, for each class."""
        fields = list(dict.fromkeys(terms[0].fields))
        features = [self._features[field] for field in fields]
        margins = [margin for term in terms for margin in term.margins]
        point_count = _CURVE_POINT_COUNT if len(fields) == 1 else _SURFACE_POINT_COUNT
        axes = [_make_axis(feature, margins, point_count) for feature in features]
        imputers = [
            Imputer(field=each.field, mean=each.mean) for each in self._model.encoding.imputers if each.field in fields
        ]
        encoder = Encoder(features, Encoding(terms=list(terms), imputers=imputers))
        entries, indices = encoder.encode(np.array(list(product(*(axis.values() for axis in axes))))).to_sparse()
        entries, indices = entries[:, 1:], indices[:, 1:] - 1  # without the intercept
        columns = np.concatenate([np.arange(part.start, part.stop) for part in slices])
        means = self._means[columns]

        for index, (class_name, weights) in enumerate(zip(self._model.classes[1:], self._weights, strict=True)):
            log_odds = np.vecdot(weights[columns][indices], entries) - weights[columns] @ means
            low = high = None
            if self._covariance is not None:
                own_columns = columns + index * len(weights)
                covariance = self._covariance[np.ix_(own_columns, own_columns)]
                variance = np.vecdot(np.vecmat(entries, covariance[indices[:, :, None], indices[:, None]]), entries)
                variance += means @ covariance @ means - 2 * np.vecdot((covariance @ means)[indices], entries)
                low, high = ((log_odds + step * np.sqrt(np.abs(variance))).tolist() for step in (-Z_95, Z_95))
            variances = [self._estimate_variance(*pair, weights) for pair in zip(terms, slices, strict=True)]
            yield Effect(
                term=":".join(fields),
                fields=fields,
                labels=[feature.label for feature in features],
                class_=class_name,
                values=[list(axis) for axis in axes],
                log_odds=log_odds.tolist(),
                low=low,
                high=high,
                importance=np.sqrt(sum(variances)),
                is_linear=all(len(term.fields) == len(fields) for term in terms)
                and all(margin.shape != "curve" for margin in margins),
                shape="surface" if len(fields) > 1 else max((m.shape for m in margins), key=_SHAPE_PRECEDENCE.index),
                direction=self._model.encoding.directions.get(":".join(fields)),
            )

    def _estimate_variance(self, term: ModelTerm, columns: slice, weights: Floats) -> float:
        """The means of indicators and hat functions are shares of the rows. A linear margin has unit variance."""
        weights, uniform = weights[columns], np.full(term.column_count, 1 / term.column_count)
        if any(margin.shape == "line" for margin in term.margins):
            return float(uniform @ weights**2)
        shares = self._means[columns] if self._model.encoding.means else uniform
        return max(0.0, float(shares @ weights**2 - (shares @ weights) ** 2))


def _make_axis(feature: Feature, margins: Sequence[Margin], point_count: int) -> _Axis:
    """The points of a number, and then each level, special code or missing value that has a column."""
    margins = [margin for margin in margins if margin.field == feature.name]
    axis: _Axis = {}
    if isinstance(feature, Number):
        axis |= {point: point for point in _list_points(feature, margins, point_count)}
        axis |= {format_number(code): code for code in feature.special}
    for margin in margins:
        for index, column in enumerate(margin.list_columns(feature)):
            if column.kind in ("level", "missing"):
                axis[column.value] = np.nan if column.value is None else index
    return axis


def _list_points(number: Number, margins: Sequence[Margin], point_count: int) -> list[float]:
    """Evenly spaced on the raw scale and on the model's, together with each at which the effect bends or steps."""
    low, high = number.plot_range
    start, stop = number.apply_transform(np.array([low, high])).tolist()
    scaled = np.linspace(start, stop, point_count)[1:-1].tolist()
    scaled += [point for margin in margins for point in margin.breakpoints]
    points = {*np.linspace(low, high, point_count).tolist(), *map(number.from_model_scale, scaled)}
    return sorted(point for point in points if low <= point <= high and point not in number.special)
