"""Each column that reaches the classifier, as an exact linear combination of the columns of terms.

Tracing tells which margins span a column. Its values on a grid that determines any function in that span then give
the combination, by least squares with no residual.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from logitserve.interop.pipelines.scaling import find_clip_range
from logitserve.interop.pipelines.tracing import Column, Factor
from logitserve.model.design import compute_slices
from logitserve.model.encoding import Encoder, Encoding, Imputer
from logitserve.model.features import MAX_MAGNITUDE, Category, Feature, Floats
from logitserve.model.terms import Interaction, Levels, Linear, Margin, MissingIndicator, ModelTerm, Spline

_ROUNDING_ERROR = 1e-12

type Transform = Callable[[Floats], Any]  # from values to the classifier's input


@dataclass(frozen=True)
class _Space:
    """Functions of one feature. `solver` takes their values at `nodes` to the weights of 1 and of `terms`."""

    index: int
    terms: list[ModelTerm]
    nodes: Floats
    solver: Floats

    @property
    def blocks(self) -> list[tuple[ModelTerm | None, slice]]:
        return [(None, slice(0, 1)), *zip(self.terms, compute_slices(self.terms), strict=True)]


class Collocation:
    """`features` are keyed by the name of their source, and `values` are rows of the user's data."""

    def __init__(self, features: dict[str, Feature], imputers: list[Imputer], values: Floats) -> None:
        self._features = features
        self._indices = {name: index for index, name in enumerate(features)}
        self._imputers = imputers
        self._values = values
        self._spaces: dict[tuple[Factor, ...], _Space] = {}

    def solve(self, columns: Sequence[Column], transform: Transform) -> tuple[list[ModelTerm], Floats]:
        """The terms, and the matrix M for which their design matrix times M is the output of `transform`."""
        groups = defaultdict[Column, list[int]](list)
        for index, column in enumerate(columns):
            groups[column].append(index)
        blocks: dict[ModelTerm | None, Floats] = {None: np.zeros((1, len(columns)))}
        for column, indices in groups.items():
            for term, block in self._solve_group(column, indices, transform):
                blocks.setdefault(term, np.zeros((len(block), len(columns))))[:, indices] += block
        field_order = {feature.name: index for index, feature in enumerate(self._features.values())}
        terms = sorted(filter(None, blocks), key=lambda term: (len(term.fields), field_order[term.fields[0]]))
        return terms, np.vstack([blocks[term] for term in [None, *terms]])

    def sample_nodes(self, row_count: int) -> Floats:
        """Rows that mix the data with every level, missing value, segment and extrapolation that `solve` met."""
        rng = np.random.default_rng(0)
        rows = rng.choice(self._values, row_count)
        features = list(self._features.values())
        for space in self._spaces.values():
            nodes, feature = space.nodes, features[space.index]
            if not isinstance(feature, Category):
                low, high = np.nanmin(nodes), np.nanmax(nodes)
                nodes = np.clip(
                    [*nodes, *rng.uniform(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, 20)], *feature.bounds
                )
            is_replaced = rng.random(row_count) < 0.5
            rows[is_replaced, space.index] = rng.choice(nodes, is_replaced.sum())
        return rows

    def _solve_group(
        self, column: Column, indices: list[int], transform: Transform
    ) -> list[tuple[ModelTerm | None, Floats]]:
        sources = dict.fromkeys(factor.source for factor in column)
        spaces = [self._get_space(tuple(f for f in column if f.source is source)) for source in sources]
        grid = np.array(list(product(*(space.nodes for space in spaces))))
        rows = np.tile(self._values[0], (len(grid), 1))
        rows[:, [space.index for space in spaces]] = grid
        outputs = transform(rows)[:, indices]
        outputs = outputs.toarray() if sparse.issparse(outputs) else outputs
        weights = outputs.reshape(*(len(space.nodes) for space in spaces), len(indices))
        for axis, space in enumerate(spaces):
            weights = np.moveaxis(np.tensordot(space.solver, weights, (1, axis)), 0, axis)

        blocks = []
        for combination in product(*(space.blocks for space in spaces)):
            block = weights[tuple(columns for _, columns in combination)].reshape(-1, len(indices))
            terms = [term for term, _ in combination if term is not None]
            if not terms or (np.abs(block) > _ROUNDING_ERROR * np.abs(outputs).max(axis=0)).any():
                is_product = len(terms) == 2
                term = Interaction(first=terms[0], second=terms[1]) if is_product else next(iter(terms), None)
                blocks.append((term, block))
        return blocks

    def _get_space(self, factors: tuple[Factor, ...]) -> _Space:
        if factors not in self._spaces:
            self._spaces[factors] = self._make_space(factors)
        return self._spaces[factors]

    def _make_space(self, factors: tuple[Factor, ...]) -> _Space:
        """The span of a product of `factors`, which have one source."""
        name = factors[0].source.name
        feature, index = self._features[name], self._indices[name]
        terms: list[ModelTerm]
        if isinstance(feature, Category):
            terms, nodes = [Levels.from_feature(feature)], np.arange(feature.level_count, dtype=float)
        else:
            linear = _make_linear_margin(feature.name, feature.to_model_scale(self._values[:, index]))
            margins = [_list_margins(factor, linear) for factor in factors]
            distinct = list(dict.fromkeys(margin for each in margins for margin in each))
            products = [Interaction(first=a, second=b) for a, b in product(*margins)] if len(margins) == 2 else []
            terms = [*distinct, *products, *([MissingIndicator(field=feature.name)] if feature.nullable else [])]
            node_count = 2 + sum(1 if factor.degree is None else factor.degree for factor in factors)
            scaled_nodes = _choose_nodes(distinct or [linear], node_count)
            nodes = np.clip([feature.from_model_scale(node) for node in scaled_nodes], *feature.bounds)
        nodes = np.append(nodes, [np.nan] * feature.nullable)

        imputers = [imputer for imputer in self._imputers if imputer.field == feature.name]
        encoder = Encoder([feature], Encoding(terms=terms, imputers=imputers))
        if isinstance(feature, Category):  # Each node has a column of its own.
            solver = np.eye(len(nodes) + 1, len(nodes), k=-1)
        else:
            solver = np.linalg.pinv(encoder.encode(nodes[:, None]).to_dense(), rtol=_ROUNDING_ERROR)
        # The columns of such a term sum to 1. With a mean of 0 in the data, it leaves each main effect in its own term.
        means = encoder.encode(self._values[:, [index]]).to_csr().mean(axis=0)
        for term, columns in zip(terms, compute_slices(terms), strict=True):
            if isinstance(term, Levels | Spline):
                mean = means[columns] @ solver[columns]
                solver[columns] -= mean
                solver[0] += mean
        return _Space(index, terms, nodes, solver)


def _make_linear_margin(field: str, column: Floats) -> Linear:
    given = column[~np.isnan(column)]
    if not given.size:
        return Linear(field=field)
    return Linear(field=field, centre=given.mean(), scale=given.std() if np.ptp(given) else abs(given[0]) or 1.0)


def _list_margins(factor: Factor, linear: Linear) -> list[Margin]:
    """Margins that span `factor`. `linear` is its source, standardised."""
    clip = find_clip_range(factor.scalings)
    if factor.degree is None:
        return [linear.model_copy(update={"clip": clip})]
    knots = np.unique(factor.knots if clip is None else np.clip([*factor.knots, *clip], *clip)).tolist()
    if len(knots) < 2:
        return []
    field, low, high = linear.field, knots[0], knots[-1]
    margins: list[Margin] = []
    extrapolation = "constant" if clip else factor.extrapolation
    if extrapolation == "linear":
        extrapolation, hinges = "constant", [(low, (-MAX_MAGNITUDE, low)), (high, (high, MAX_MAGNITUDE))]
        margins += [linear.model_copy(update={"centre": knot, "clip": limits}) for knot, limits in hinges]
    if factor.jumps:
        below, above = 2 * low - high, 2 * high - low
        margins.append(
            Spline(field=field, knots=[below, *(x for x in factor.jumps if below < x < above), above], degree=0)
        )
        knots = [below, *knots, above] if extrapolation == "polynomial" else knots
    return [Spline(field=field, knots=knots, degree=factor.degree, extrapolation=extrapolation), *margins]


def _choose_nodes(margins: Sequence[Margin], count_per_segment: int) -> Floats:
    """Evenly spaced points between each two values at which some margin changes its polynomial."""
    breakpoints: list[float] = []
    for margin in margins:
        if isinstance(margin, Spline):
            breakpoints += margin.knots
            if margin.extrapolation == "periodic":  # Within one period, it spans straight lines too.
                breakpoints += [knot + margin.knots[-1] - margin.knots[0] for knot in margin.knots[1:]]
        elif isinstance(margin, Linear):
            breakpoints += [margin.centre - margin.scale, margin.centre + margin.scale]
            breakpoints += [limit for limit in margin.domain if abs(limit) < MAX_MAGNITUDE]
    if len(margins) > 1:  # Margins that agree between the breakpoints may differ beyond them.
        low, high = min(breakpoints), max(breakpoints)
        breakpoints += [low - (high - low) / 10, high + (high - low) / 10]
    ends = np.unique(breakpoints)
    return np.unique(np.linspace(ends[:-1], ends[1:], count_per_segment))
