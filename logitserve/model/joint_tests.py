"""For each field, the Wald test that it has no effect: that all of its terms are flat along it."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import list_source_fields
from logitserve.model.features import Floats, FrozenModel
from logitserve.model.terms import Margin

_RANK_TOLERANCE = 1e-9


class JointTest(FrozenModel):
    """The statistic is χ² under the hypothesis. It ignores term selection."""

    field: str
    statistic: float
    degrees_of_freedom: float
    p_value: float


def compute_joint_tests(model: ModelArtifact) -> list[JointTest]:
    """Return one test, over every class, for each field that has a weight. A model with no covariance has none.

    A shrunk weight adds little to the statistic. So learnt penalties need the effective degrees of freedom, which
    formats 1 and 2 lack.
    """
    from scipy.special import chdtrc  # slow to import

    effective_degrees = model.training.effective_degrees if model.training else {}
    if model.covariance is None or (model.training and model.training.terms != "linear" and not effective_degrees):
        return []
    weights, covariance, tests = np.ravel(model.weights), model.covariance.to_matrix(), []
    for feature in model.features:
        blocks = list(_iterate_contrasts(model, feature.name))
        if not blocks:
            continue
        estimates = np.concatenate([matrix @ weights[columns] for columns, matrix in blocks])
        variances = np.block([[left @ covariance[i, j] @ right.T for j, right in blocks] for i, left in blocks])
        statistic, rank = _compute_statistic(estimates, variances)
        if rank:
            degrees = min(rank, max(1, effective_degrees.get(feature.name, rank)))
            p_value = chdtrc(degrees, statistic)
            tests.append(
                JointTest(field=feature.name, statistic=statistic, degrees_of_freedom=degrees, p_value=p_value)
            )
    return tests


def _iterate_contrasts(model: ModelArtifact, field: str) -> Iterator[tuple[slice, Floats]]:
    """Yield some of the weights, with the combinations of them that are 0 if `field` has no effect."""
    encoding, variables = model.encoding, model.variables
    for term, columns in zip(encoding.terms, encoding.slices, strict=True):
        for tested in term.margins:
            if field in list_source_fields(tested, variables):
                factors = [
                    _build_differences(each, model) if each is tested else np.eye(each.column_count)
                    for each in term.margins
                ]
                for offset in range(0, len(model.weights) * encoding.column_count, encoding.column_count):
                    yield slice(offset + columns.start, offset + columns.stop), reduce(np.kron, factors)


def _build_differences(margin: Margin, model: ModelArtifact) -> Floats:
    """Where the columns add up to 1, equal weights have no effect. Otherwise only weights of 0 have none."""
    identity = np.eye(margin.column_count)
    adds_up_to_one = margin.shape == "curve" or margin.get_reference_column(model.variables[margin.field]) is not None
    return np.diff(identity, axis=0) if adds_up_to_one else identity


def _compute_statistic(estimates: Floats, covariance: Floats) -> tuple[float, int]:
    """Return the Wald statistic and its degrees of freedom. Redundant contrasts make `covariance` singular."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_free = eigenvalues > _RANK_TOLERANCE * eigenvalues.max(initial=0)
    return float(np.square(estimates @ eigenvectors[:, is_free]) @ (1 / eigenvalues[is_free])), int(is_free.sum())
