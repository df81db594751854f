"""The covariance of an imported classifier's weights, where the user's table is the one that it was fitted on."""

from typing import Any

import numpy as np
from scipy import sparse

from logitserve.model.features import Floats, Integers
from logitserve.optimization.loss import CrossEntropy, make_logit_map
from logitserve.optimization.matrix import DesignMatrix

_MAX_WEIGHT_COUNT = 2000
# In squared standard errors for each degree of freedom. Other rows from the same population give about 2, a
# table of which a tenth was held out 0.11, and the training rows after lbfgs with its default tolerance up to 0.011.
_MAX_NEWTON_DECREMENT = 0.04


class NoCovarianceError(Exception):
    """Its message says why intervals would not be valid."""


def get_logit_weights(classifier: Any) -> Floats:
    """Of each later class against the first, with the intercept first."""
    coefficients = classifier.coef_.toarray() if sparse.issparse(classifier.coef_) else classifier.coef_
    intercepts = np.broadcast_to(classifier.intercept_, len(coefficients))
    weights = np.column_stack([intercepts, coefficients]).astype(float)
    return weights if len(weights) == 1 else weights[1:] - weights[0]


def compute_covariance(classifier: Any, inputs: Any, labels: Integers) -> Floats:
    """The inverse of the penalised Hessian, for `get_logit_weights` taken row after row."""
    weights, penalty = get_logit_weights(classifier), _get_l2_penalty(classifier)
    if weights.size > _MAX_WEIGHT_COUNT:
        raise NoCovarianceError(f"the classifier has over {_MAX_WEIGHT_COUNT:,} weights")
    intercept = np.full((len(labels), 1), float(classifier.fit_intercept))
    if sparse.issparse(inputs):
        design = DesignMatrix(intercept, inputs, np.arange(weights.shape[1]))
    else:
        design = DesignMatrix(np.hstack([intercept, inputs]))
    logit_map = make_logit_map(len(weights) + 1)
    parameters = np.linalg.solve(logit_map, weights).T
    loss = CrossEntropy(design.multiply(parameters), labels, np.ones(len(labels)))
    intercept_penalty = penalty if classifier.solver == "liblinear" else 0.0
    penalties = np.repeat([intercept_penalty, *[penalty] * (len(parameters) - 1)], len(weights))
    gradient = loss.compute_gradient(design).ravel() + penalties * parameters.ravel()
    hessian = loss.compute_hessian(design)

    penalised = hessian + np.diag(penalties)
    scales = np.sqrt(np.where(penalised.diagonal() > 0, penalised.diagonal(), 1))
    inverse = np.linalg.pinv(penalised / np.outer(scales, scales), rtol=1e-12, hermitian=True) / np.outer(
        scales, scales
    )
    if gradient @ inverse @ gradient > _MAX_NEWTON_DECREMENT * np.vdot(inverse, hessian):
        raise NoCovarianceError(
            "the coefficients are not the optimum for these rows: they were fitted on other rows or with sample "
            "weights, or the fit did not converge"
        )
    blocks = inverse.reshape(*parameters.shape, *parameters.shape)
    covariance: Floats = np.einsum("ja,cadb,kb->jckd", logit_map, blocks, logit_map, optimize=True)
    return covariance.reshape(weights.size, -1)


def _get_l2_penalty(classifier: Any) -> float:
    """scikit-learn renamed `C` to `alpha` = 1 / C, and replaced `penalty` with `l1_ratio`. Files hold all of them."""
    parameters = vars(classifier)
    if classifier.class_weight is not None:
        raise NoCovarianceError("class_weight changes the likelihood")
    l1_ratio = np.ravel(parameters.get("l1_ratio_", parameters.get("l1_ratio")))[0]
    if parameters.get("penalty") == "l1" or l1_ratio:
        raise NoCovarianceError("an L1 penalty has no Hessian")
    if parameters.get("penalty", "l2") is None:
        return 0.0
    inverse_penalty = np.ravel(parameters.get("C_", parameters.get("C")))[0]
    if isinstance(inverse_penalty, float | np.number):
        return float(1 / inverse_penalty)
    return float(np.ravel(parameters.get("alpha_", parameters.get("alpha")))[0])
