"""Constructors of sqlglot syntax trees. Users' text enters a query only as a literal or a quoted identifier."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import zip_longest
from operator import or_
from typing import Any

from sqlglot import exp

type Expression = Any
type Stage = dict[str, Expression]  # columns, which may refer to those of earlier stages


def make_number(value: float) -> Expression:
    """An exponent makes the literal a double, where a decimal point alone would make it a DECIMAL."""
    text = repr(abs(float(value)))
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def make_text(value: str) -> Expression:
    return exp.Literal.string(value)


def make_integer(value: int) -> Expression:
    return exp.Literal.number(value)


def make_column(name: str) -> Expression:
    return exp.column(name, quoted=True)


def cast_to(value: Expression, type_name: str) -> Expression:
    return exp.Cast(this=value, to=exp.DataType.build(type_name))


def make_case(
    branches: Iterable[tuple[Expression, Expression]], default: Expression = None, subject: Expression = None
) -> Expression:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=subject, ifs=ifs, default=default) if ifs else default


def make_coalesce(*values: Expression) -> Expression:
    return exp.Coalesce(this=values[0], expressions=list(values[1:]))


def make_null_test(value: Expression) -> Expression:
    return exp.Is(this=value, expression=exp.Null())


def make_membership_test(value: Expression, members: Sequence[Expression]) -> Expression:
    """DuckDB plans a long IN as a join, which reorders the rows and can make the planner's time explode."""
    return exp.paren(exp.or_(*map(value.eq, members)))


def replace_text(text: Expression, replacements: Iterable[tuple[str, str]]) -> Expression:
    for old, new in replacements:
        text = exp.Replace(this=text, expression=make_text(old), replacement=make_text(new))
    return text


def merge_stages(pipelines: Iterable[Sequence[Stage]]) -> list[Stage]:
    """Independent lists of stages, side by side."""
    return [reduce(or_, stages, {}) for stages in zip_longest(*pipelines, fillvalue=dict[str, Expression]())]


def make_sum(terms: Sequence[Expression]) -> Expression:
    """Long sums are split in halves, since databases limit the depth of an expression."""
    if len(terms) > 30:
        terms = [exp.Paren(this=make_sum(half)) for half in (terms[: len(terms) // 2], terms[len(terms) // 2 :])]
    total = terms[0] if terms else make_number(0)
    for term in terms[1:]:
        total = exp.Add(this=total, expression=term)
    return total


def make_difference(left: Expression, right: Expression) -> Expression:
    return exp.Sub(this=left, expression=_add_parentheses(right))


def make_product(left: Expression, right: Expression) -> Expression:
    return exp.Mul(this=_add_parentheses(left), expression=_add_parentheses(right))


def make_quotient(left: Expression, right: Expression) -> Expression:
    return exp.Div(this=_add_parentheses(left), expression=_add_parentheses(right), typed=True)


def clip_value(value: Expression, low: float, high: float) -> Expression:
    """Unlike LEAST and GREATEST, this treats NULL alike in every dialect."""
    below, above = exp.LT(this=value, expression=make_number(low)), exp.GT(this=value, expression=make_number(high))
    return make_case([(below, make_number(low)), (above, make_number(high))], value)


def select_interval(
    value: Expression, edges: Sequence[Expression], make_result: Callable[[int], Expression], start: int = 0
) -> Expression:
    """The result for the number of `edges` that are at most `value`, by binary search."""
    if not edges:
        return make_result(start)
    middle = len(edges) // 2
    below = select_interval(value, edges[:middle], make_result, start)
    above = select_interval(value, edges[middle + 1 :], make_result, start + middle + 1)
    return make_case([(exp.LT(this=value, expression=edges[middle]), below)], above)


def add_stage(stages: list[Stage], name: str, values: list[Expression], *, merge: bool = False) -> list[Expression]:
    """References to `values`, which become a new stage or, with `merge`, join the last one."""
    if not merge:
        stages.append({})
    names = [f"_ls_{name}_{index}" for index in range(len(stages[-1]), len(stages[-1]) + len(values))]
    stages[-1] |= dict(zip(names, values, strict=True))
    return [make_column(each) for each in names]


def find_greatest(values: list[Expression]) -> Expression:
    return exp.Greatest(this=values[0], expressions=values[1:], ignore_nulls=True)


def find_index(values: list[Expression], value: Expression) -> Expression:
    return make_case([(each, make_integer(index)) for index, each in enumerate(values)], subject=value)


def select_by_index(index: Expression, values: list[Expression]) -> Expression:
    return make_case([(make_integer(k), value) for k, value in enumerate(values)], subject=index)


def _add_parentheses(value: Expression) -> Expression:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.Neg) else value
