"""The blocks that a model may have. They depend on the features' values alone, never on the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from logitserve.model.encoding import Encoder, Encoding
from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.model.terms import Interaction, Levels, Linear, MissingIndicator, ModelTerm, Spline
from logitserve.optimization.matrix import DesignMatrix, MatrixEncoder
from logitserve.training.options import DEFAULT_L2
from logitserve.training.solvers.imputation import MIN_MISSING_FOR_INDICATOR, fit_imputers
from logitserve.training.solvers.knots import MIN_ROWS_PER_KNOT, Distribution
from logitserve.training.solvers.moments import Bounds, NumberMoments, compute_moments
from logitserve.training.solvers.parametrization import Block
from logitserve.training.solvers.training_set import TrainingSet, compute_row_weights

SPLINE_KNOT_COUNT = 16
FIXED_KNOT_COUNT = 5  # With a fixed penalty, only the number of knots keeps a curve smooth.


class BlockFactory:
    """`penalty` is the l2 of every block, or None if the penalties are to be learnt."""

    def __init__(self, features: Sequence[Feature], rows: TrainingSet, penalty: float | None) -> None:
        self.features, self.penalty = features, penalty
        self.imputers = fit_imputers(features, rows.sample)
        self._sample = rows.sample
        self._indices = {feature.name: index for index, feature in enumerate(features)}
        self._distributions: dict[str, Distribution] = {}
        self._margins: dict[tuple[str, int], Block | None] = {}
        if penalty is None:
            self._distributions = {f.name: self._build_distribution(f.name) for f in features if isinstance(f, Number)}
        bounds = {name: each.find_outlier_bounds() for name, each in self._distributions.items()}
        moments = compute_moments(features, self.imputers, [bounds.get(f.name) for f in features], rows)
        self._moments = {feature.name: each for feature, each in zip(features, moments, strict=True)}

        self.linear_blocks: list[Block] = []
        self._main_blocks: dict[str, Block] = {}
        for feature in features:
            blocks = self._make_linear_blocks(feature, bounds.get(feature.name))
            self._main_blocks[feature.name] = blocks[0]
            self.linear_blocks += blocks

    def create_encoder(self, terms: Sequence[ModelTerm]) -> MatrixEncoder:
        return MatrixEncoder(Encoder(self.features, Encoding(terms=list(terms), imputers=self.imputers)))

    def impute_values(self, values: Floats) -> Floats:
        return np.asfortranarray(self.create_encoder([]).encoder.impute(values))

    def encode_block(self, block: Block, imputed: Floats) -> Floats:
        """The columns that the block's θ multiplies, given the result of `impute_values`."""
        return self._encode_term(block.term, imputed).multiply(np.vstack([np.zeros(block.size), block.transform]))

    def get_main_block(self, field: str) -> Block:
        return self._main_blocks[field]

    def make_spline(self, field: str) -> Block | None:
        """None where the field has too few distinct values for a curve."""
        knot_count = SPLINE_KNOT_COUNT if self.penalty is None else FIXED_KNOT_COUNT
        block = self.make_margin(field, knot_count) if isinstance(self.features[self._indices[field]], Number) else None
        return block if block is not None and block.size > 1 else None

    def make_margin(self, field: str, knot_count: int) -> Block | None:
        """A centred basis of the field, whose rows have a mean square of 1. None if the field is constant."""
        if (field, knot_count) not in self._margins:
            self._margins[field, knot_count] = self._build_margin(field, knot_count)
        return self._margins[field, knot_count]

    def merge_linear_parts(self, blocks: Sequence[Block]) -> list[Block]:
        """The same parameters, with a field's straight line expressed in its spline, which is flat beyond its knots."""
        splines = {block.term.field: block.term for block in blocks if isinstance(block.term, Spline)}
        merged = []
        for block in blocks:
            if isinstance(line := block.term, Linear) and (spline := splines.get(line.field)):
                heights = (np.clip(spline.knots, *line.domain) - line.centre) / line.scale
                block = Block(spline, heights[:, None], block.penalty)
            merged.append(block)
        return merged

    def _make_linear_blocks(self, feature: Feature, bounds: Bounds) -> list[Block]:
        moments, penalty = self._moments[feature.name], DEFAULT_L2 if self.penalty is None else self.penalty
        if not isinstance(moments, NumberMoments):
            assert isinstance(feature, Category)
            transform = np.eye(len(moments))
            if penalty == 0:  # A penalty shares the effect among all levels. Without one, the reference must go.
                used, reference = np.flatnonzero(moments), feature.levels.index(feature.reference)
                transform = transform[:, used[used != (reference if moments[reference] else used[0])]]
            return [Block(Levels.from_feature(feature), transform, penalty)]
        if bounds is not None and bounds[0] <= moments.minimum and moments.maximum <= bounds[1]:
            bounds = None
        terms: list[ModelTerm] = [Linear(field=feature.name, centre=moments.mean, scale=moments.scale, clip=bounds)]
        if moments.missing_count >= (MIN_ROWS_PER_KNOT if self.penalty is None else MIN_MISSING_FOR_INDICATOR):
            terms.append(MissingIndicator(field=feature.name))
        return [Block(term, np.ones((1, 1)), penalty) for term in terms]

    def _build_distribution(self, field: str) -> Distribution:
        return Distribution(self._sample.values[:, self._indices[field]], self._sample.counts)

    @cached_property
    def _imputed_sample(self) -> Floats:
        return self.impute_values(self._sample.values)

    def _encode_term(self, term: ModelTerm, imputed: Floats) -> DesignMatrix:
        indices = [self._indices[field] for field in term.fields]
        encoder = Encoder([self.features[index] for index in indices], Encoding(terms=[term]))
        return MatrixEncoder(encoder).encode(imputed[:, indices])

    def _build_margin(self, field: str, knot_count: int) -> Block | None:
        block, moments = self._main_blocks[field], self._moments[field]
        if isinstance(moments, NumberMoments):
            if not moments.minimum < moments.maximum:
                return None
            distribution = self._distributions.get(field) or self._build_distribution(field)
            has_tails = knot_count == SPLINE_KNOT_COUNT
            knots = distribution.choose_knots(knot_count, moments.minimum, moments.maximum, has_tails=has_tails)
            # θ holds the increments from knot to knot, so that its ridge penalises first differences.
            block = Block(Spline(field=field, knots=knots), np.tri(len(knots), len(knots) - 1, -1), block.penalty)
        elif self.penalty is None:  # Two centred levels span one direction.
            used = np.flatnonzero(moments)
            block = replace(block, transform=block.transform[:, used if len(used) > 2 else used[:1]])
        if self.penalty is not None:
            return block
        row_weights = compute_row_weights(self._sample)
        design = self._encode_term(block.term, self._imputed_sample)
        gram = design.compute_gram(row_weights / row_weights.sum()).to_array()
        transform = block.transform - gram[0, 1:] @ block.transform
        mean_square = float(np.vdot(transform, gram[1:, 1:] @ transform))
        return replace(block, transform=transform / np.sqrt(mean_square)) if mean_square > 1e-12 else None


def make_interaction(first: Block, second: Block) -> Block:
    assert not isinstance(first.term, Interaction) and not isinstance(second.term, Interaction)
    term = Interaction(first=first.term, second=second.term)
    return Block(term, np.kron(first.transform, second.transform), first.penalty)
