"""The encoder in SQL. A term times its weights is a piecewise polynomial, so no column of the design is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb
from typing import assert_never

import numpy as np
from sqlglot import exp

from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    cast_to,
    clip_value,
    make_case,
    make_coalesce,
    make_column,
    make_difference,
    make_integer,
    make_null_test,
    make_number,
    make_product,
    make_quotient,
    make_sum,
    select_interval,
)
from logitserve.model.design import compute_slices
from logitserve.model.features import UNBOUNDED, Floats
from logitserve.model.terms import Levels, Linear, Margin, MissingIndicator, ModelTerm, SpecialCodes, Spline, Steps


@dataclass(frozen=True)
class _Pieces:
    """A margin whose piece is the number of `edges` that `value` reaches.

    `get_piece` takes a piece's index and the margin's weights to a variable and the coefficients of its powers.
    """

    value: Expression
    edges: list[Expression]
    get_piece: Callable[[int, Floats], tuple[Expression, Floats]]


class TermWriter:
    """`given` and `imputed` are by field. Expressions refer to the columns of `stage`, whose names have `prefix`."""

    def __init__(
        self, terms: Sequence[ModelTerm], given: dict[str, Expression], imputed: dict[str, Expression], prefix: str
    ) -> None:
        self._terms, self.given, self.imputed = terms, given, imputed
        self.stage: Stage = {}
        self._pieces: dict[Margin, _Pieces] = {}
        for index, margin in enumerate(dict.fromkeys(margin for term in terms for margin in term.margins)):
            name = f"{prefix}_{index}"
            self.stage[name] = _prepare_value(margin, given[margin.field], imputed[margin.field])
            self._pieces[margin] = _split_margin(margin, make_column(name))

    def write_product(self, weights: Floats) -> Expression:
        """The design matrix times `weights`."""
        addends = [make_number(weights[0])]
        for term, columns in zip(self._terms, compute_slices(self._terms), strict=True):
            if weights[columns].any():
                tensor = weights[columns].reshape([margin.column_count for margin in term.margins])
                addend = self._write_term([self._pieces[margin] for margin in term.margins], tensor, [])
                addends.append(cast_to(addend, "double") if isinstance(addend, exp.Case) else addend)
        return make_sum(addends)

    def write_centred_product(self, weights: Floats, means: Floats) -> Expression:
        """The design matrix, less its column `means`, times `weights`."""
        return self.write_product(np.concatenate([[-weights[1:] @ means[1:]], weights[1:]]))

    def _write_term(self, margins: list[_Pieces], tensor: Floats, variables: list[Expression]) -> Expression:
        """Each margin in turn replaces the first axis of `tensor` with a last axis of powers."""
        if not margins:
            return _write_polynomial(tensor, variables)

        def write_piece(index: int) -> Expression:
            variable, coefficients = margins[0].get_piece(index, tensor)
            return self._write_term(margins[1:], np.moveaxis(coefficients, 0, -1), [*variables, variable])

        return select_interval(margins[0].value, margins[0].edges, write_piece)


def _prepare_value(margin: Margin, given: Expression, imputed: Expression) -> Expression:
    match margin:
        case Levels():
            return make_coalesce(given, make_integer(margin.column_count - 1))
        case MissingIndicator():
            return make_case([(make_null_test(given), make_integer(1))], make_integer(0))
        case SpecialCodes():  # 0 for any other value
            codes = [(make_number(code), make_integer(index)) for index, code in enumerate(margin.codes, 1)]
            return make_case(codes, make_integer(0), subject=given)
        case Steps():
            return imputed
        case Linear():
            number = imputed if margin.domain == UNBOUNDED else clip_value(imputed, *margin.domain)
            return make_quotient(make_difference(number, make_number(margin.centre)), make_number(margin.scale))
        case Spline(extrapolation="periodic", knots=knots):
            period = make_number(knots[-1] - knots[0])
            period_count = exp.Floor(this=make_quotient(make_difference(imputed, make_number(knots[0])), period))
            return make_difference(imputed, make_product(period, period_count))
        case Spline():
            return clip_value(imputed, *margin.domain)
        case _:
            assert_never(margin)


def _split_margin(margin: Margin, value: Expression) -> _Pieces:
    def get_constant(index: int, weights: Floats) -> tuple[Expression, Floats]:
        return None, weights[index : index + 1]

    match margin:
        case Levels():
            return _Pieces(value, [make_integer(index) for index in range(1, margin.column_count)], get_constant)
        case Steps():
            return _Pieces(value, list(map(make_number, margin.cuts)), get_constant)
        case SpecialCodes():
            edges = [make_integer(index + 1) for index in range(margin.column_count)]
            return _Pieces(value, edges, lambda index, weights: get_constant(index, _prepend_zeros(weights)))
        case Linear() | MissingIndicator():
            return _Pieces(value, [], lambda _, weights: (value, _prepend_zeros(weights)))
        case Spline():
            return _split_spline(margin, value)
        case _:
            assert_never(margin)


def _prepend_zeros(weights: Floats) -> Floats:
    return np.concatenate([0 * weights[:1], weights])


def _split_spline(margin: Spline, value: Expression) -> _Pieces:
    knots, degree = margin.knots, margin.degree
    powers = range(degree + 1)
    from_bernstein = np.array([[(-1.0) ** (k - i) * comb(degree, k) * comb(k, i) for i in powers] for k in powers])

    def get_segment(index: int, weights: Floats) -> tuple[Expression, Floats]:
        start = index * max(degree, 1)
        matrix = from_bernstein / (knots[index + 1] - knots[index]) ** np.array(powers)[:, None]
        return make_difference(value, make_number(knots[index])), matrix @ weights[start : start + degree + 1]

    return _Pieces(value, [make_number(knot) for knot in knots[1:-1]], get_segment)


def _write_polynomial(coefficients: Floats, variables: list[Expression]) -> Expression:
    """By Horner's rule. `coefficients` has an axis of powers for each variable."""
    if not variables:
        return make_number(float(coefficients))
    addends = [_write_polynomial(coefficients[0], variables[1:])] if coefficients[0].any() else []
    if coefficients[1:].any():
        addends.append(make_product(_write_polynomial(coefficients[1:], variables), variables[0]))
    return make_sum(addends)
