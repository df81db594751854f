"""From rows to a fit: the blocks and a starting point from the sample, then the exact optimum over every row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.terms import Spline
from logitserve.optimization.loss import CrossEntropy
from logitserve.optimization.matrix import DesignMatrix
from logitserve.optimization.newton import MAX_ITERATIONS
from logitserve.options import make_option_error
from logitserve.training.options import DEFAULT_L2, TrainingConfig
from logitserve.training.solvers.blocks import BlockFactory, make_interaction
from logitserve.training.solvers.fit import Fit
from logitserve.training.solvers.parametrization import Block, Structure, build_transform, list_terms
from logitserve.training.solvers.passes import ModelSolver, iterate_passes
from logitserve.training.solvers.scorecard import learn_directions, merge_steps
from logitserve.training.solvers.selection import select_blocks
from logitserve.training.solvers.separation import NoFiniteFitError, check_collinearity, check_separation
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet, compute_intercept, compute_row_weights

type ProgressCallback = Callable[[str], object]

_PASSES_WITHOUT_SEPARATION = 25  # Under separation, every Newton step moves θ by about 1.


def fit_model(specification: ModelSpecification, rows: TrainingSet, start: Fit | None = None) -> Fit:
    """Learn the imputers, the terms and the weights from `rows` alone, which are in memory.

    `start` is a fit on similar rows. A linear model has one optimum, so it may start there and take fewer steps.
    """
    config = specification.config
    factory = BlockFactory(specification, rows)
    structure = _choose_structure(specification, factory, rows)
    if config.penalty == 0:
        _check_finite_fit(specification, factory, structure.blocks, rows)
    if config.solver != "newton":
        return _fit_by_trainer(config, factory, structure.blocks, rows)
    if config.is_linear and start is not None and start.theta.shape == structure.theta.shape:
        structure = replace(structure, theta=start.theta, hessian=start.hessian)
    solver = ModelSolver(structure, is_exact=specification.is_exact)
    _run_solvers([solver], factory, rows, config.iterations or MAX_ITERATIONS)
    return _convert_solver(solver, factory, config)


def fit_streamed_models(
    specification: ModelSpecification, rows: TrainingSet, folds: Sequence[int], report_progress: ProgressCallback
) -> list[Fit]:
    """The fit on every row, then one for each of `folds`. They share their passes and their `BlockFactory`."""
    config, sample_rows = specification.config, rows.with_batch(rows.sample)
    factory = BlockFactory(specification, rows)
    all_folds = [None, *folds]

    def choose_structure(fold: int | None) -> Structure:
        report_progress("the sample" if fold is None else f"the sample, fold {fold + 1} of {len(folds)}")
        if fold is None:
            return _choose_structure(specification, factory, sample_rows)
        return _choose_structure(replace(specification, is_fold=True), factory, rows.take_training_sample(fold))

    if config.is_linear:
        starts = [_find_warm_start(choose_structure(None), factory, sample_rows)] * len(all_folds)
    else:
        starts = list(rows.map_fits(choose_structure, all_folds))
    solvers = [
        ModelSolver(start, fold, is_exact=fold is None, is_streamed=True)
        for start, fold in zip(starts, all_folds, strict=True)
    ]

    try:
        if config.penalty == 0:
            _check_finite_fit(specification, factory, starts[0].blocks, sample_rows)
    except NoFiniteFitError:  # The other rows may yet make the fit finite and unique.
        _run_solvers(solvers, factory, rows, config.iterations or _PASSES_WITHOUT_SEPARATION, report_progress)
        score_count = specification.class_count - 1
        check_collinearity(solvers[0].hessian[::score_count, ::score_count], starts[0].blocks)
        if not solvers[0].is_converged:
            raise
    else:
        _run_solvers(solvers, factory, rows, config.iterations or MAX_ITERATIONS, report_progress)
    return [_convert_solver(solver, factory, config) for solver in solvers]


def _choose_structure(specification: ModelSpecification, factory: BlockFactory, rows: TrainingSet) -> Structure:
    forced = _make_forced_blocks(specification, factory)
    replaced = [factory.get_main_block(block.term.field) for block in forced if isinstance(block.term, Spline)]
    blocks = [*(block for block in factory.linear_blocks if block not in replaced), *forced]
    specification.check_size(list_terms(blocks))
    if not specification.config.is_linear:
        structure = select_blocks(specification, factory, rows, forced)
        is_scorecard = specification.config.terms == "scorecard"
        return learn_directions(structure, factory.preprocessor) if is_scorecard else structure
    theta = np.zeros((1 + sum(block.size for block in blocks), specification.class_count - 1))
    theta[0] = compute_intercept(rows.sample, specification.class_count)
    return Structure(blocks, theta, directions=specification.term_options.directions)


def _make_forced_blocks(specification: ModelSpecification, factory: BlockFactory) -> list[Block]:
    blocks, shapes = [], specification.term_options.shapes
    for field in (field for field, shape in shapes.items() if shape == "spline"):
        if (spline := factory.make_curve(field)) is not None:
            blocks.append(spline)
        elif not specification.is_fold:
            message = t"{Option('spline', field)} needs a knot with 5 rows on each side, and {field} has none. Omit it."
            raise make_option_error("spline", message)
    for fields in specification.term_options.interactions:
        margins = [
            None
            if specification.config.is_linear or shapes.get(field) == "linear"
            else factory.make_margin(field, specification.margin_knot_count)
            for field in fields
        ]
        first, second = (margin or factory.get_main_block(field) for margin, field in zip(margins, fields, strict=True))
        blocks.append(make_interaction(first, second))
    return blocks


def _find_warm_start(structure: Structure, factory: BlockFactory, rows: TrainingSet) -> Structure:
    """The sample alone may be separated, so its fit always has a penalty."""
    blocks = [replace(block, penalty=max(block.penalty, DEFAULT_L2)) for block in structure.blocks]
    solver = ModelSolver(replace(structure, blocks=blocks), is_exact=False)
    _run_solvers([solver], factory, rows, MAX_ITERATIONS)
    return replace(structure, theta=solver.theta)


def _run_solvers(
    solvers: Sequence[ModelSolver],
    factory: BlockFactory,
    rows: TrainingSet,
    max_steps: int,
    report_progress: ProgressCallback = lambda stage: None,
) -> None:
    terms = list_terms([block for solver in solvers for block in solver.start.blocks])
    for index, _ in enumerate(iterate_passes(solvers, factory.preprocessor.create_encoder(terms), terms, rows)):
        report_progress(f"pass {index + 1} over the rows")
        if max(solver.hessian_count for solver in solvers) >= max_steps:  # A step that reuses a Hessian is no full one.
            break


def _convert_solver(solver: ModelSolver, factory: BlockFactory, config: TrainingConfig) -> Fit:
    if not solver.is_converged:
        raise _make_convergence_error(solver.iteration_count, config)
    blocks = solver.start.blocks
    return Fit(
        factory.preprocessor.features,
        factory.preprocessor.encoding,
        merge_steps(blocks, solver.theta, factory.preprocessor) if config.terms == "scorecard" else blocks,
        solver.theta,
        solver.hessian,
        solver.iteration_count,
        omitted_variance=solver.start.omitted_variance,
        directions=solver.start.directions,
    )


def _make_convergence_error(iteration_count: int, config: TrainingConfig) -> InputError:
    other = Option("trainer", "gd" if config.solver == "sklearn" else "sklearn")
    return InputError(
        t"The fit did not converge in {iteration_count:,} iterations. "
        t"Raise {Option('iterations')} or {Option('l2')}, or try {other}."
    )


def _encode_blocks(factory: BlockFactory, blocks: Sequence[Block], rows: TrainingSet) -> tuple[DesignMatrix, Any]:
    terms = list_terms(blocks)
    return factory.preprocessor.create_encoder(terms).encode(rows.sample.values), build_transform(blocks, terms)


def _check_finite_fit(
    specification: ModelSpecification, factory: BlockFactory, blocks: Sequence[Block], rows: TrainingSet
) -> None:
    design, transform = _encode_blocks(factory, blocks, rows)
    check_collinearity(transform.T @ design.compute_gram(np.ones(len(rows.sample))).to_array() @ transform, blocks)
    check_separation(design.to_csr() @ transform, rows.sample.labels, specification.class_count, blocks)


def _fit_by_trainer(config: TrainingConfig, factory: BlockFactory, blocks: Sequence[Block], rows: TrainingSet) -> Fit:
    from logitserve.training.solvers.trainers import run_trainer  # It imports scikit-learn.

    design, transform = _encode_blocks(factory, blocks, rows)
    design = DesignMatrix(design.multiply(transform.toarray()))
    labels, row_weights = rows.sample.labels, compute_row_weights(rows.sample)
    result = run_trainer(design.dense[:, 1:], labels, row_weights, config)
    if not result.is_converged and config.learning_rate is None:
        raise _make_convergence_error(result.iteration_count, config)
    hessian = CrossEntropy(design.multiply(result.theta), labels, row_weights).compute_hessian(design)
    return Fit(
        factory.preprocessor.features,
        factory.preprocessor.encoding,
        blocks,
        result.theta,
        hessian,
        result.iteration_count,
        result.is_converged,
        result.cost_history,
    )
