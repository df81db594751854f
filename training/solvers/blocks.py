"""The blocks that a model may have. They depend on the variables' values alone, never on the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.model.terms import Interaction, Levels, Linear, MissingIndicator, SpecialCodes, Spline, Steps
from logitserve.training.options import DEFAULT_L2
from logitserve.training.solvers.imputation import MIN_MISSING_FOR_INDICATOR
from logitserve.training.solvers.knots import MIN_ROWS_PER_KNOT
from logitserve.training.solvers.moments import NumberMoments
from logitserve.training.solvers.parametrization import Block
from logitserve.training.solvers.preprocessing import Preprocessor, intersect_bounds
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet, compute_row_weights

SPLINE_KNOT_COUNT = 16
FIXED_KNOT_COUNT = 5  # With a fixed penalty, only the number of knots keeps a curve smooth.


class BlockFactory:
    """Where the penalties are learnt, a curve or a step function is a trend plus a block of deviations from it.

    `linear_blocks` are in every model. `optional_blocks`, which derive from dates, must pass a test.
    """

    def __init__(self, specification: ModelSpecification, rows: TrainingSet) -> None:
        self.preprocessor = Preprocessor(specification, rows)
        self._specification, self._sample = specification, rows.sample
        self._is_linear = specification.config.is_linear
        self._penalty = DEFAULT_L2 if specification.config.penalty is None else specification.config.penalty
        self._margins: dict[tuple[str, int], Block | None] = {}
        self._main_blocks = {name: self._make_main_block(each) for name, each in self.preprocessor.variables.items()}

        self.linear_blocks: list[Block] = []
        self.optional_blocks: list[Block] = []
        for name, variable in self.preprocessor.variables.items():
            blocks = self.optional_blocks if variable.sources and not self._is_linear else self.linear_blocks
            blocks += [] if name in self.preprocessor.unsupported else [self._main_blocks[name]]
            blocks += self._make_indicators(variable) if isinstance(variable, Number) else []

    def encode_block(self, block: Block, values: Floats, imputed: Floats) -> Floats:
        """The columns that the block's θ multiplies. `imputed` is `values` after `Preprocessor.impute_values`."""
        if isinstance(block.term, MissingIndicator):
            design = self.preprocessor.create_encoder([block.term]).encode(values)
        else:
            design = self.preprocessor.encode_term(block.term, imputed)
        return design.multiply(np.vstack([np.zeros(block.size), block.transform]))

    def get_main_block(self, field: str) -> Block:
        return self._main_blocks[field]

    def make_curve(self, field: str) -> Block | None:
        """The increments of a number's spline or steps. None where it has too few distinct values."""
        if not isinstance(self.preprocessor.variables[field], Number):
            return None
        block = self.make_margin(field, FIXED_KNOT_COUNT if self._is_linear else SPLINE_KNOT_COUNT)
        return block if block is not None and block.size > 1 else None

    def make_margin(self, field: str, knot_count: int) -> Block | None:
        """A centred basis of the field, whose rows have a mean square of 1. None if the field is constant."""
        if (field, knot_count) not in self._margins:
            self._margins[field, knot_count] = self._build_margin(field, knot_count)
        return self._margins[field, knot_count]

    def _make_main_block(self, variable: Feature) -> Block:
        name, moments = variable.name, self.preprocessor.moments[variable.name]
        if not isinstance(moments, NumberMoments):
            assert isinstance(variable, Category)
            transform = np.eye(len(moments))
            if self._penalty == 0:  # A penalty shares the effect among all levels. Without one, the reference must go.
                used, reference = np.flatnonzero(moments), variable.levels.index(variable.reference)
                transform = transform[:, used[used != (reference if moments[reference] else used[0])]]
            return Block(Levels.from_feature(variable), transform, self._penalty)
        if self._specification.has_steps(name):
            return self._make_step_block(name)
        clip = None
        if not self._is_linear and moments.minimum <= moments.maximum:
            clip = intersect_bounds(self.preprocessor.outlier_bounds[name], (moments.minimum, moments.maximum))
        return Block(Linear(field=name, centre=moments.mean, scale=moments.scale, clip=clip), np.eye(1), self._penalty)

    def _make_step_block(self, field: str) -> Block:
        """In a linear model, the increments from step to step. Otherwise a trend, in which they are all equal."""
        distribution = self.preprocessor.get_distribution(field)
        steps = Steps(field=field, cuts=self._specification.term_options.cuts.get(field) or distribution.choose_cuts())
        if self._is_linear:
            return Block(steps, _make_increments(steps.column_count), self._penalty)
        heights, counts = np.arange(steps.column_count, dtype=float), distribution.count_steps(steps.cuts) + 1e-9
        heights -= np.average(heights, weights=counts)
        scale = max(0.1, np.sqrt(np.average(heights**2, weights=counts)))
        return Block(steps, heights[:, None] / scale, self._penalty)

    def _make_indicators(self, number: Number) -> list[Block]:
        moments, blocks = self.preprocessor.moments[number.name], []
        assert isinstance(moments, NumberMoments)
        # Without a penalty, a code that no row holds has no estimate.
        used_codes = np.flatnonzero((moments.code_counts > 0) | (self._penalty > 0))
        if used_codes.size:
            term = SpecialCodes(field=number.name, codes=tuple(number.special))
            blocks.append(Block(term, np.eye(term.column_count)[:, used_codes], self._penalty))
        has_own_row = number.nullable and self._specification.config.terms == "scorecard"
        if has_own_row or moments.missing_count >= (
            MIN_MISSING_FOR_INDICATOR if self._is_linear else MIN_ROWS_PER_KNOT
        ):
            blocks.append(Block(MissingIndicator(field=number.name), np.eye(1), self._penalty))
        return blocks

    @cached_property
    def _imputed_sample(self) -> Floats:
        return self.preprocessor.impute_values(self._sample.values)

    def _build_margin(self, field: str, knot_count: int) -> Block | None:
        block, moments = self._main_blocks[field], self.preprocessor.moments[field]
        if field in self.preprocessor.unsupported:
            return None
        if isinstance(block.term, Steps):
            block = replace(block, transform=_make_increments(block.term.column_count))
        elif isinstance(moments, NumberMoments):
            if not moments.minimum < moments.maximum:
                return None
            distribution, has_tails = self.preprocessor.get_distribution(field), knot_count == SPLINE_KNOT_COUNT
            knots = distribution.choose_knots(knot_count, moments.minimum, moments.maximum, has_tails=has_tails)
            block = Block(Spline(field=field, knots=knots), _make_increments(len(knots)), block.penalty)
        elif not self._is_linear:  # Two centred levels span one direction.
            used = np.flatnonzero(moments)
            block = replace(block, transform=block.transform[:, used if len(used) > 2 else used[:1]])
        if self._is_linear:
            return block
        row_weights = compute_row_weights(self._sample)
        design = self.preprocessor.encode_term(block.term, self._imputed_sample)
        gram = design.compute_gram(row_weights / row_weights.sum()).to_array()
        transform = block.transform - gram[0, 1:] @ block.transform
        mean_square = float(np.vdot(transform, gram[1:, 1:] @ transform))
        return replace(block, transform=transform / np.sqrt(mean_square)) if mean_square > 1e-12 else None


def _make_increments(column_count: int) -> Floats:
    """The transform of a θ that holds the increments from column to column, so that a ridge penalises those."""
    return np.tri(column_count, column_count - 1, -1)


def make_interaction(first: Block, second: Block) -> Block:
    assert not isinstance(first.term, Interaction) and not isinstance(second.term, Interaction)
    term = Interaction(first=first.term, second=second.term)
    return Block(term, np.kron(first.transform, second.transform), first.penalty)


def merge_linear_parts(blocks: Sequence[Block]) -> list[Block]:
    """The same parameters, with a field's straight line expressed in its spline."""
    splines = {block.term.field: block.term for block in blocks if isinstance(block.term, Spline)}
    merged = []
    for block in blocks:
        if isinstance(line := block.term, Linear) and (spline := splines.get(line.field)):
            heights = (np.clip(spline.knots, *line.domain) - line.centre) / line.scale
            block = Block(spline, heights[:, None], block.penalty)
        merged.append(block)
    return merged
