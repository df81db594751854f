"""The search for splines and interactions: forward selection by Bayes factors, with a refit after each round."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from logitserve.model.features import Floats
from logitserve.model.predictor import sigmoid
from logitserve.model.terms import Interaction, ModelTerm, Steps
from logitserve.training.data.dataset import Batch
from logitserve.training.data.hashing import hash_to_uniform
from logitserve.training.solvers.blocks import BlockFactory, make_interaction, merge_linear_parts
from logitserve.training.solvers.parametrization import Block, Structure, list_terms
from logitserve.training.solvers.screening import screen_curve, screen_pairs
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet, compute_intercept, compute_row_weights
from logitserve.training.solvers.working_model import Candidate, WorkingModel

type _BlockKey = tuple[ModelTerm, int]

MAX_SEARCH_ROWS = 25_000  # for two classes
_SAMPLING_SEED = 2**40  # beyond every seed of the folds
_INTERACTION_ROUNDS, _MAX_INTERACTIONS = 2, 20
_MAX_MARGIN_LEVELS, _MAX_SCREENED_FIELDS = 30, 80
_MAX_BLOCK_PARAMETERS = 400  # The time to test a block grows with the cube of this.
_PAIRS_PER_ROUND = 20
_MAX_UNSCREENED_FIELDS = 60  # With more, a curve is tested only if screening shows half of the evidence that it needs.
# A pair is tested, and a block is tested again, only if it showed this log Bayes factor for each row.
_MIN_TEST_EVIDENCE_PER_ROW = 1e-4
# A block needs a log Bayes factor of 1, plus this constant over the rows outside the largest class.
_SMALL_TABLE_GUARD = 100.0
# It also needs a multiple of the log of the number of candidates: of pairs, or of fields relative to a few.
_PAIR_MULTIPLE, _FIELD_MULTIPLE, _FEW_FIELDS = 0.8, 0.5, 6


def select_blocks(
    specification: ModelSpecification, factory: BlockFactory, rows: TrainingSet, forced: Sequence[Block]
) -> Structure:
    """The blocks have their learnt penalties, and `forced` ones are always among them."""
    search_rows = rows.with_batch(_undersample_classes(rows.sample, specification.class_count))
    search = _Search(specification, factory, search_rows, forced)
    search.run_round(search.list_main_effects())  # They come first, or an interaction would stand in for them.
    for _ in range(_INTERACTION_ROUNDS):
        if not search.run_round(search.list_main_effects() + search.list_interactions()):
            break
    theta, class_count = search.model.theta.copy(), specification.class_count
    theta[0] += compute_intercept(rows.sample, class_count) - compute_intercept(search_rows.sample, class_count)
    hessian = search.model.hessian * (_sum_label_variances(rows.sample) / _sum_label_variances(search_rows.sample))
    blocks = merge_linear_parts(search.model.copy_blocks())
    return Structure(blocks, theta, search.omitted_variance, hessian, specification.term_options.directions)


def _sum_label_variances(batch: Batch) -> float:
    """The total curvature of a model with no features. Half a row is added to each class."""
    totals = np.bincount(batch.labels, compute_row_weights(batch), minlength=2) + 0.5
    return float(totals @ (1 - totals / totals.sum()))


def _undersample_classes(sample: Batch, class_count: int) -> Batch:
    """The rows of the search, by capping the largest classes. Sampling by class changes only the intercepts."""
    max_count = 2 * MAX_SEARCH_ROWS // min(class_count, 10)  # A row's cost grows with the square of the classes.
    if len(sample) <= max_count:
        return sample
    order = np.lexsort((hash_to_uniform(sample.groups, _SAMPLING_SEED), sample.labels))
    labels = sample.labels[order]
    ranks = np.arange(len(sample)) - np.searchsorted(labels, labels)
    return sample.take(np.sort(order[np.argsort(ranks, kind="stable")[:max_count]]))


def _make_key(block: Block) -> _BlockKey:
    """A trend and its deviations share their term, and differ in size."""
    return block.term, block.size


class _Search:
    def __init__(
        self, specification: ModelSpecification, factory: BlockFactory, rows: TrainingSet, forced: Sequence[Block]
    ) -> None:
        self._specification, self._factory = specification, factory
        self._variables, self._values = factory.preprocessor.variables, rows.sample.values
        self._fields = [name for name in self._variables if specification.term_options.shapes.get(name) != "linear"]
        class_counts = np.bincount(rows.sample.labels, rows.sample.counts)
        self._min_evidence = 1 + _SMALL_TABLE_GUARD / max(1.0, float(class_counts.sum() - class_counts.max()))
        self._curve_threshold = self._min_evidence + _FIELD_MULTIPLE * math.log(max(1, len(self._fields) / _FEW_FIELDS))
        self._min_test_evidence = max(0.1, _MIN_TEST_EVIDENCE_PER_ROW * len(rows.sample))

        self._imputed = factory.preprocessor.impute_values(self._values)
        self.model = self._create_model(rows)
        self.model.fit()
        # A step function always has its deviations from the trend, unless the field itself is optional.
        stepped = [block.term.field for block in factory.linear_blocks if isinstance(block.term, Steps)]
        forced = [*forced, *filter(None, map(factory.make_curve, stepped))]
        for block in forced:
            self.model.add_block(self.model.test_block(block, self._encode_block(block)))
        if forced:
            self.model.fit()
        self._permanent_count = len(self.model.blocks)
        self._discarded: set[_BlockKey] = set()  # with too little evidence to be tested again
        self.omitted_variance = 0.0

    def _create_model(self, rows: TrainingSet) -> WorkingModel:
        """The linear model. Each column of a term is a parameter, except that steps start as one trend."""
        trends = [block for block in self._factory.linear_blocks if isinstance(block.term, Steps)]
        others = [block for block in self._factory.linear_blocks if not isinstance(block.term, Steps)]
        design = self._factory.preprocessor.create_encoder(list_terms(others)).encode(self._values)
        design = design.append_columns(*map(self._encode_block, trends)) if trends else design
        theta = np.zeros((design.column_count, self._specification.class_count - 1))
        theta[0] = compute_intercept(rows.sample, self._specification.class_count)
        return WorkingModel(design, others + trends, theta, rows)

    def list_main_effects(self) -> list[Block]:
        """The curves, and the blocks of the variables that derive from dates."""
        fields = self._fields
        if len(fields) > _MAX_UNSCREENED_FIELDS:
            fields = [field for field in fields if self._screen_curve(field) > self._curve_threshold / 2]
        return [*self._factory.optional_blocks, *filter(None, map(self._factory.make_curve, fields))]

    def _screen_curve(self, field: str) -> float:
        return screen_curve(self._imputed[:, self._factory.preprocessor.indices[field]], self.model.loss)

    def list_interactions(self) -> list[Block]:
        """The unused pairs that rank highest on the current residuals."""
        if self._count_spare_weights() < 4 * self.model.loss.score_count or len(self._margins) < 2:
            return []
        firsts, seconds = np.triu_indices(len(self._margins), 1)
        evidence = screen_pairs(self._margin_columns, self.model.loss)[firsts, seconds]
        used, interactions = {frozenset(block.term.fields) for block in self.model.blocks}, list[Block]()
        for pair in np.argsort(-evidence, kind="stable"):
            if evidence[pair] < self._min_test_evidence or len(interactions) == _PAIRS_PER_ROUND:
                break
            first, second = self._margins[firsts[pair]], self._margins[seconds[pair]]
            if {*first.term.fields, *second.term.fields} not in used:
                interactions.append(make_interaction(first, second))
        return interactions

    def run_round(self, blocks: Sequence[Block]) -> bool:
        """Add the blocks with enough evidence, the strongest first; refit; and prune. Returns whether any was added."""
        excluded = self._discarded | set(map(_make_key, self.model.blocks))
        blocks = [block for block in blocks if _make_key(block) not in excluded and self._has_room(block)]
        passed, block_count, self.omitted_variance = [], len(self.model.blocks), 0.0
        for block in blocks:
            candidate = self.model.test_block(block, self._encode_block(block))
            if candidate.log_bayes_factor < self._min_test_evidence:
                self._discarded.add(_make_key(block))
            if (surplus := self._compute_surplus(candidate)) > 0:
                passed.append(candidate)
            else:
                inclusion_probability = float(sigmoid(np.array(surplus + self._min_evidence)))
                self.omitted_variance += inclusion_probability * candidate.mean_square
        for candidate in sorted(passed, key=self._compute_surplus, reverse=True):
            if self._has_room(candidate.block):
                candidate = self.model.retest_candidate(candidate)  # A new block may explain the same rows.
                if self._compute_surplus(candidate) > 0:
                    self.model.add_block(candidate)
        if len(self.model.blocks) == block_count:
            return False
        self.model.fit()
        self._prune_blocks()
        return True

    @cached_property
    def _margins(self) -> list[Block]:
        """Of the fields that may interact. Where there are too many, of those with the largest weights."""
        strengths = defaultdict[str, float](float)
        boundaries = np.cumsum([1, *(block.size for block in self.model.blocks)])
        for block, theta in zip(self.model.blocks, np.split(self.model.theta, boundaries)[1:-1], strict=True):
            strengths[block.term.fields[0]] += float(np.vdot(theta, theta)) / block.size
        fields = [field for field in self._fields if field in strengths and self._specification.may_interact(field)]
        narrow = [field for field in fields if self._factory.get_main_block(field).size <= _MAX_MARGIN_LEVELS]
        strongest = set(sorted(narrow, key=lambda field: -strengths[field])[:_MAX_SCREENED_FIELDS])
        knot_count = self._specification.margin_knot_count
        margins = (self._factory.make_margin(field, knot_count) for field in narrow if field in strongest)
        return [margin for margin in margins if margin is not None]

    @cached_property
    def _margin_columns(self) -> list[Floats]:
        return [self._encode_block(margin) for margin in self._margins]

    def _encode_block(self, block: Block) -> Floats:
        return self._factory.encode_block(block, self._values, self._imputed)

    def _compute_surplus(self, candidate: Candidate) -> float:
        return candidate.log_bayes_factor - self._compute_threshold(candidate.block)

    def _compute_threshold(self, block: Block) -> float:
        if not isinstance(block.term, Interaction):
            return self._curve_threshold
        return self._min_evidence + _PAIR_MULTIPLE * math.log(math.comb(len(self._margins), 2))

    def _has_room(self, block: Block) -> bool:
        if block.size * (self._specification.class_count - 1) > _MAX_BLOCK_PARAMETERS:
            return False
        interaction_count = sum(isinstance(each.term, Interaction) for each in self.model.blocks)
        if isinstance(block.term, Interaction) and interaction_count >= _MAX_INTERACTIONS:
            return False
        return self._count_spare_weights(block) >= 0

    def _count_spare_weights(self, *added: Block) -> int:
        terms = list_terms([*self.model.blocks, *added])
        return self._specification.config.max_weights - self._specification.count_weights(terms)

    def _prune_blocks(self) -> None:
        """Remove the blocks that the refit no longer supports, the weakest first."""
        block_count = len(self.model.blocks)
        while selected := self.model.blocks[self._permanent_count :]:
            evidence = self.model.compute_log_bayes_factors(self._permanent_count)
            surpluses = evidence - [self._compute_threshold(block) for block in selected]
            if surpluses.min() > 0:
                break
            self.model.remove_block(self._permanent_count + int(surpluses.argmin()))
        if len(self.model.blocks) < block_count:
            self.model.fit()
