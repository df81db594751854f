"""Systems of equations with a penalised Hessian."""

import numpy as np
from scipy.linalg import lapack

from logitserve.model.features import Floats

# Added to the diagonal, relative to it, until rounding errors leave the matrix positive definite.
_JITTERS = (0.0, 1e-13, 1e-10, 1e-7, 1e-4)


class Cholesky:
    """The factorisation L Lᵀ of `hessian` + diag(`penalties`)."""

    def __init__(self, hessian: Floats, penalties: Floats) -> None:
        diagonal = hessian.diagonal() + penalties
        for jitter in _JITTERS:
            matrix = hessian.copy()
            np.fill_diagonal(matrix, diagonal + jitter * np.maximum(diagonal, 1e-3))
            self._factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            if status == 0:
                return
        raise np.linalg.LinAlgError("The penalised Hessian is not positive definite.")

    def solve(self, right: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self._factor, right, lower=True)[0]
        return solution

    def whiten(self, right: Floats) -> Floats:
        """L⁻¹ · right, whose Gram matrix is rightᵀ (L Lᵀ)⁻¹ right."""
        solution: Floats = lapack.dtrtrs(self._factor, right, lower=True)[0]
        return solution

    def invert_factor(self) -> Floats:
        """L⁻¹, whose Gram matrix is the inverse."""
        inverse: Floats = lapack.dtrtri(self._factor, lower=True)[0]
        return inverse
