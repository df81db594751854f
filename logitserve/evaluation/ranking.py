"""The metrics that depend only on the order of the rows. Each comes with every entry's influence on it."""

import numpy as np

from logitserve.evaluation.sketch import ScoreTable
from logitserve.model.features import Floats


def compute_auc(table: ScoreTable) -> tuple[float, Floats]:
    """Return the probability that a positive row outranks a negative one, where a tie counts half."""
    positives, negatives = table.sum_by_rank(table.is_positive), table.sum_by_rank(~table.is_positive)
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    auc = float(positives @ negatives_below / positives.sum())
    return auc, np.where(
        table.is_positive,
        (negatives_below[table.ranks] - auc) / positives.sum(),
        (positives_above[table.ranks] - auc) / negatives.sum(),
    )


def compute_average_precision(table: ScoreTable) -> tuple[float, Floats]:
    """Return the mean, over the positive rows, of the precision among the rows that rank at least as high."""
    positives, negatives = table.sum_by_rank(table.is_positive), table.sum_by_rank(~table.is_positive)
    true_positives, selected = (np.cumsum(each[::-1])[::-1] for each in (positives, positives + negatives))
    precisions = true_positives / selected
    average = float(positives @ precisions / positives.sum())
    # A row also changes the precision at its own rank and at every lower one.
    sensitivities = positives / selected
    of_positive = precisions - average + np.cumsum(sensitivities * (1 - precisions))
    of_negative = -np.cumsum(sensitivities * precisions)
    return average, np.where(table.is_positive, of_positive[table.ranks], of_negative[table.ranks]) / positives.sum()


def compute_ks(table: ScoreTable) -> tuple[float, Floats]:
    """Return the largest difference between the cumulative distributions of the two classes (Kolmogorov-Smirnov)."""
    positives, negatives = table.sum_by_rank(table.is_positive), table.sum_by_rank(~table.is_positive)
    positive_shares, negative_shares = np.cumsum(positives) / positives.sum(), np.cumsum(negatives) / negatives.sum()
    differences = negative_shares - positive_shares
    rank = np.abs(differences).argmax()
    is_below = table.ranks <= rank
    return float(abs(differences[rank])), np.sign(differences[rank]) * np.where(
        table.is_positive,
        (positive_shares[rank] - is_below) / positives.sum(),
        (is_below - negative_shares[rank]) / negatives.sum(),
    )
