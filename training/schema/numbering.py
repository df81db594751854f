"""Whether whole numbers are ids, codes or a quantity: by their name, and else by the evidence of the rows."""

import numpy as np
from scipy.special import fdtrc

from logitserve.exceptions import InputError
from logitserve.model.features import MAX_MAGNITUDE, Floats, Integers
from logitserve.model.ids import is_id_name
from logitserve.training.data.dataset import Batch
from logitserve.training.data.grouping import hash_values
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import FEW, MANY, SEVERAL, ColumnProfile
from logitserve.training.schema.questions import make_question

_MAX_COMPARED_COLUMNS = 30
_MAX_ROWS = 20_000
_MAX_ROWS_PER_PERSON = 50
_MAX_CODE_COUNT = 50
_LAST_YEAR = 2100
_SIGNIFICANCE = 1e-3


def is_named_as_id(column: ColumnProfile) -> bool:
    """The rows of a quantity thin out towards its maximum. The vaguer the name, the more values an id needs."""
    if not column.is_integer:
        return False
    name, values, is_even = column.name, column.finite_values, _is_even(_sort_counts(column))
    is_count = column.is_tapered and not is_even and 2 * values.min() < values.max()
    if is_id_name(column.label):
        return name.endswith(("id", "code")) or not is_count
    if is_count or patterns.QUANTITY_NAME.fullmatch(name):
        return False
    if not patterns.SERIAL_NAME.fullmatch(name):
        is_flat = column.counts.max() <= max(0.15 * column.counts.sum(), 1.3 * column.rows_per_value)
        return bool(is_flat and column.distinct_count >= FEW and patterns.PERSON_NAME.fullmatch(name))
    is_serial = is_even and (column.rows_per_value < FEW or values.max() > _LAST_YEAR)
    return column.distinct_count >= MANY and bool(is_serial or patterns.PERSON_NAME.fullmatch(name))


def is_named_as_code(column: ColumnProfile) -> bool:
    """Under `hospital`, ever fewer rows above 0 show a count of stays; and under `school`, 6 to 18 are years."""
    if not column.is_integer or column.distinct_count <= 2:
        return False
    name, low, high = column.name, column.finite_values.min(), column.finite_values.max()
    if patterns.CODE_NAME.fullmatch(name) or (patterns.TYPE_NAME.fullmatch(name) and low >= 0 and high <= MANY):
        return True
    is_flat = low in (0, 1) and not column.is_tapered
    is_numbered = (is_flat or low == 1) if high <= 12 else (is_flat and "_" not in name)
    is_code = is_numbered or (low >= 100 and column.rows_per_value >= FEW)
    return bool(is_code and patterns.KIND_NAME.fullmatch(name) and not patterns.QUANTITY_NAME.fullmatch(name))


def make_id_question(column: ColumnProfile) -> InputError:
    codes = {"category": "they are codes for places or kinds"} if column.rows_per_value >= FEW else {}
    answers = codes | {"id": "they number people or rows", "keep": "they are ordinary values"}
    return make_question(column.label, "holds values that may be ids or codes", **answers)


def find_numbering(column: ColumnProfile, sample: Batch, index: int) -> str | None:
    """Why the feature `index` is an id; None if it is a quantity. Raises `InputError` if it may be either."""
    values = column.finite_values
    if not column.is_integer or column.distinct_count < FEW or patterns.QUANTITY_NAME.fullmatch(column.name):
        return None
    # `checks` names an invalid cell first.
    if values.min() < 0 or column.numbers.values.max() > MAX_MAGNITUDE or (values % 5 == 0).mean() > 0.5:
        return None
    is_long, is_assigned = _is_long(column), _is_assigned(column)
    if is_long or column.distinct_count >= MANY:
        sample = select_independent_rows(sample, index, skips_copies=bool(2 * column.distinct_count < np.ptp(values)))
        distinct, codes, sizes = np.unique(sample.values[:, index], return_inverse=True, return_counts=True)
        others = (other for i, other in enumerate(sample.values.T[:_MAX_COMPARED_COLUMNS]) if i != index)
        has_groups = _repeats_in_groups(distinct, sizes) and (column.rows_per_value >= 3 or not column.is_tapered)
        shares_label = has_groups and _jumps_between_codes(sample.labels, codes, sizes)
        is_alike = shares_label or (has_groups and any(_jumps_between_codes(other, codes, sizes) for other in others))
        if (is_alike or is_assigned or is_long) and not _predicts_label(sample.labels, codes, sizes):
            if is_assigned:
                return "it counts the rows or hardly ever repeats, and it does not predict the label"
            if is_alike and column.rows_per_value <= _MAX_ROWS_PER_PERSON:
                return "rows that share one of its numbers are alike, and its order does not predict the label"
            raise make_id_question(column)
        if shares_label or is_assigned:
            raise make_id_question(column)
    if _has_unordered_counts(column):
        raise make_id_question(column)
    return None


def select_independent_rows(sample: Batch, index: int, *, skips_copies: bool = True) -> Batch:
    """One row for each id and value of the feature `index`. With few features, equal rows need not be copies."""
    sample = sample.take(np.flatnonzero(~np.isnan(sample.values[:_MAX_ROWS, index])))
    keys = hash_values(np.column_stack([sample.values[:, index], sample.groups]), 0)
    sample = sample.take(np.unique(keys, return_index=True)[1])
    if skips_copies and sample.values.shape[1] >= FEW:
        return sample.take(np.unique(hash_values(sample.values, 0), return_index=True)[1])
    return sample


def _is_assigned(column: ColumnProfile) -> bool:
    """The birthday bound: any quantity with this range would repeat at least so often. Assigned numbers do not."""
    value_count, span = len(column.finite_values), np.ptp(column.finite_values) + 1
    row_count, repeat_count = column.counts.sum() * column.scale, int(column.counts.sum()) - value_count
    return bool(value_count * row_count / (2 * span) >= 10 * max(1, repeat_count) or span == row_count == value_count)


def _sort_counts(column: ColumnProfile) -> Integers:
    """The row counts, by ascending number."""
    return column.counts[np.isfinite(column.numbers.values)][column.finite_values.argsort()]


def _is_even(counts: Integers) -> bool:
    """Whether small and large values have similar row `counts`. Those of a count or a score thin out at an end."""
    means = [part.mean() for part in np.array_split(counts, min(4, len(counts)))]
    return bool(max(means) <= 2.5 * min(means))


def _has_unordered_counts(column: ColumnProfile) -> bool:
    """A quantity's row counts rise and fall gradually, but for peaks at round numbers. Those of codes have no order."""
    values, counts = np.sort(column.finite_values), _sort_counts(column)
    is_round = (values[:, None] % [4, 5, 6] == 0).any(axis=1)  # as sizes, amounts and months often are
    round_share = counts[is_round & (values > 0)].sum() / counts[values > 0].sum()
    is_named = patterns.KIND_NAME.fullmatch(column.name) or patterns.PERSON_NAME.fullmatch(column.name)
    if column.rows_per_value < SEVERAL or not (is_named or (len(values) <= _MAX_CODE_COUNT and round_share < 0.7)):
        return False
    counts = counts[1:-1]  # A censored quantity has a mode at either end.
    envelope = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((envelope >= 5 * (counts + 1)).mean() > 0.15)


def _is_long(column: ColumnProfile) -> bool:
    """Whether the numbers have one length, as account numbers do. Few names of ids in other scripts are known."""
    values = column.finite_values
    shortest, longest = (len(f"{value:.0f}") for value in (values.min(), values.max()))
    has_sparse_repeats = column.rows_per_value >= 3 and 5 * column.distinct_count < np.ptp(values)
    min_digits = 7 if column.label.isascii() else 5
    return shortest == longest >= (5 if has_sparse_repeats else 10 if column.is_tapered else min_digits)


def _repeats_in_groups(distinct: Floats, sizes: Integers) -> bool:
    """Whether groups are numbered in turn, or sparse numbers equal each other far more often than their neighbours."""
    if (sizes > 1).sum() < MANY or not _is_even(sizes):
        return False
    if (density := len(distinct) / (np.ptp(distinct) + 1)) >= 0.5:
        return bool(sizes.mean() >= 2 and not 1 < distinct[0] < 100)
    neighbour_count = (sizes[1:] * sizes[:-1])[np.diff(distinct) == 1].sum()
    return bool(density < 0.2 and (sizes * (sizes - 1) / 2).sum() > 2 * neighbour_count)


def _jumps_between_codes(values: Floats | Integers, codes: Integers, sizes: Integers) -> bool:
    """A column changes smoothly along a quantity.

    Along a code it jumps: neighbouring codes differ far beyond chance, and about as much as distant ones.
    """
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    if counts.max() > 0.9 * len(values):  # A few rows would decide.
        return False
    means = np.bincount(codes, ranks) / sizes
    repeat_count = len(values) - len(sizes)
    within_variance = np.square(ranks - means[codes]).sum() / repeat_count
    jump = np.square(np.diff(means)).mean()
    chance_jump = within_variance * (1 / sizes[1:] + 1 / sizes[:-1]).mean()
    # Under chance, their ratio has a standard deviation of about 1.7 / sqrt(n).
    return bool(jump > (1.5 + 10 / min(len(sizes), repeat_count) ** 0.5) * chance_jump and jump > means.var())


def _predicts_label(labels: Integers, codes: Integers, sizes: Integers) -> bool:
    """An F-test of each class's share on a parabola in the rank. A value is one point, however many rows hold it."""
    if len(sizes) < FEW:
        return False
    shares = np.column_stack([np.bincount(codes, labels == label) / sizes for label in np.unique(labels)])
    shares -= shares.mean(axis=0)
    design = np.vander(np.linspace(-1, 1, len(sizes)), 3)
    explained = np.square(design @ np.linalg.lstsq(design, shares)[0]).sum(axis=0)
    residual_variance = (np.square(shares).sum(axis=0) - explained + 1e-9) / (len(sizes) - 3)
    return bool(fdtrc(2, len(sizes) - 3, explained / 2 / residual_variance).min() < _SIGNIFICANCE)
