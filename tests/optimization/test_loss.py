import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from logitserve.model.encoding import Encoder, Encoding
from logitserve.model.features import Category, Number
from logitserve.model.terms import Levels, Linear, Spline
from logitserve.optimization.loss import CrossEntropy, make_contrasts
from logitserve.optimization.matrix import DesignMatrix, MatrixEncoder


def encode_mixed_rows(rng, row_count=60):
    """A design with a wide category between dense terms, and the same matrix as an array."""
    levels = [str(index) for index in range(40)]
    shop = Category(name="shop", label="shop", levels=levels, reference="0")
    terms = [Spline(field="x", knots=(-1, 0, 1)), Levels.from_feature(shop), Linear(field="x")]
    encoder = Encoder([Number(name="x", label="x"), shop], Encoding(terms=terms))
    values = np.column_stack([rng.normal(size=row_count), rng.integers(40, size=row_count)])
    return MatrixEncoder(encoder).encode(values), encoder.encode(values).to_dense()


@pytest.mark.parametrize("class_count", [2, 4, 11])
def test_the_gradient_and_hessian_are_the_derivatives_of_the_loss(class_count):
    rng = np.random.default_rng(0)
    design, array = encode_mixed_rows(rng)
    labels, row_weights = rng.integers(class_count, size=len(array)), rng.random(len(array))
    theta = rng.normal(size=(array.shape[1], class_count - 1))

    def evaluate_loss(flat):
        return CrossEntropy(design.multiply(flat.reshape(theta.shape)), labels, row_weights)

    loss = evaluate_loss(theta)
    log_probabilities = log_softmax(array @ theta @ make_contrasts(class_count).T, axis=1)
    assert loss.value == pytest.approx(-row_weights @ log_probabilities[np.arange(len(array)), labels])
    gradient = approx_fprime(theta.ravel(), lambda flat: evaluate_loss(flat).value)
    np.testing.assert_allclose(loss.compute_gradient(design).ravel(), gradient, atol=1e-5)
    hessian = approx_fprime(theta.ravel(), lambda flat: evaluate_loss(flat).compute_gradient(design).ravel())
    np.testing.assert_allclose(loss.compute_hessian(design), hessian, atol=1e-5)
    np.testing.assert_allclose(loss.compute_cross_hessian(design, array), hessian, atol=1e-5)


def test_the_loss_is_exact_where_a_probability_rounds_to_zero():
    assert CrossEntropy(np.array([[1e5], [-1e5]]), np.array([0, 0]), np.ones(2)).value == 1e5
    scores = np.array([[1e5, 0, -1e5]]) @ make_contrasts(3)
    assert CrossEntropy(scores, np.array([2]), np.ones(1)).value == pytest.approx(2e5)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_columns_are_appended_and_deleted_in_order(is_sparse):
    rng = np.random.default_rng(0)
    design, array = encode_mixed_rows(rng)
    assert design.sparse.shape[1] == 40
    added = rng.normal(size=(len(array), 5))
    design = (design if is_sparse else DesignMatrix(array)).append_columns(added)
    design = design.delete_columns(slice(array.shape[1], array.shape[1] + 2))
    np.testing.assert_allclose(design.to_csr().toarray(), np.hstack([array, added[:, 2:]]))
