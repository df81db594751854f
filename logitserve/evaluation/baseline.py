"""The histograms that a model stores, with which later rows are compared."""

from logitserve.evaluation.drift import compute_histogram, compute_probability_histograms
from logitserve.evaluation.sketch import multiply_weights, sum_weights
from logitserve.model.artifact import ModelArtifact
from logitserve.model.derived import Deriver
from logitserve.model.features import Floats


def add_drift_baseline(
    model: ModelArtifact,
    values: Floats,
    probabilities: Floats,
    counts: Floats | None,
    weights: Floats | None,
    row_count: float,
) -> ModelArtifact:
    """The arrays hold a random sample of `row_count` rows, with their frequency weights and sampling weights."""
    totals = multiply_weights(counts, weights)
    if weights is not None:
        weight_sum, square_sum = sum_weights(counts, weights)
        row_count *= weight_sum**2 / square_sum / (len(weights) if counts is None else counts.sum())
    columns = Deriver(model.features, model.encoding.derived).append_columns(values).T
    variables = zip(model.variables.values(), columns, strict=True)
    baseline = {
        "histograms": {variable.name: compute_histogram(variable, column, totals) for variable, column in variables},
        "probability_histograms": compute_probability_histograms(model.classes, probabilities, totals),
        "effective_rows": float(row_count),
    }
    return model.model_copy(update=baseline)
