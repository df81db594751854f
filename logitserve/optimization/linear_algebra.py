"""Systems of equations with a penalised Hessian.

Importing scipy takes longer than most evaluations, and the service never needs it. So numpy solves the systems of a
calibration fit, which have two unknowns at most.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from logitserve.model.features import Floats

# Added to the diagonal, relative to it, until rounding errors leave the matrix positive definite.
_JITTERS = (0.0, 1e-13, 1e-10, 1e-7, 1e-4)
_MAX_NUMPY_SIZE = 2


class Cholesky:
    """The factorisation L Lᵀ of `hessian` + diag(`penalties`)."""

    def __init__(self, hessian: Floats, penalties: Floats) -> None:
        diagonal = hessian.diagonal() + penalties
        for jitter in _JITTERS:
            matrix = hessian.copy()
            np.fill_diagonal(matrix, diagonal + jitter * np.maximum(diagonal, 1e-3))
            if (factor := _factorize(matrix)) is not None:
                self._factor = factor
                return
        raise np.linalg.LinAlgError("The penalised Hessian is not positive definite.")

    def solve(self, right: Floats) -> Floats:
        if len(self._factor) <= _MAX_NUMPY_SIZE:
            return np.linalg.solve(self._factor.T, np.linalg.solve(self._factor, right)).astype(float)
        solution: Floats = _import_lapack().dpotrs(self._factor, right, lower=True)[0]
        return solution

    def whiten(self, right: Floats) -> Floats:
        """L⁻¹ · right, whose Gram matrix is rightᵀ (L Lᵀ)⁻¹ right."""
        solution: Floats = _import_lapack().dtrtrs(self._factor, right, lower=True)[0]
        return solution

    def invert_factor(self) -> Floats:
        """L⁻¹, whose Gram matrix is the inverse."""
        inverse: Floats = _import_lapack().dtrtri(self._factor, lower=True)[0]
        return inverse


def _factorize(matrix: Floats) -> Floats | None:
    """Return the lower factor, or None if `matrix`, which may be overwritten, is not positive definite."""
    if len(matrix) > _MAX_NUMPY_SIZE:
        factor, status = _import_lapack().dpotrf(matrix.T, lower=True, overwrite_a=True)
        return None if status else factor
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrix.T).astype(float)
    return None


def _import_lapack() -> Any:
    from scipy.linalg import lapack

    return lapack
