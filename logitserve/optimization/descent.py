"""Gradient descent. Each method yields θ, its cost and its gradient: at the start, then after every step."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitserve.model.features import Floats, Integers
from logitserve.optimization.loss import CrossEntropy
from logitserve.optimization.matrix import DesignMatrix

type Iterates = Iterator[tuple[Floats, float, Floats]]

_MAX_STEP = 1e100  # The cost of any θ within this distance is finite.
_CHUNK_CELLS = 1 << 17


@dataclass(frozen=True)
class Objective:
    """Call it with θ for the mean loss + ½ θᵀ·`penalty`·θ, and its gradient. `row_weights` sum to 1."""

    design: Floats
    labels: Integers
    row_weights: Floats
    penalty: Floats

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        gradient = self.penalty @ theta
        cost = float(np.vdot(theta, gradient)) / 2
        # A chunk stays in the CPU cache between the product that gives the scores and the one that gives the gradient.
        chunk_rows = max(256, _CHUNK_CELLS // len(theta))
        for start in range(0, len(self.labels), chunk_rows):
            rows = slice(start, start + chunk_rows)
            design = DesignMatrix(self.design[rows])
            loss = CrossEntropy(design.multiply(theta), self.labels[rows], self.row_weights[rows])
            cost += loss.value
            gradient += loss.compute_gradient(design)
        return cost, gradient


def iterate_fixed_steps(objective: Objective, theta: Floats, learning_rate: float) -> Iterates:
    """Plain gradient descent: θ ← θ − α ∇cost(θ). It ends only if θ diverges."""
    while True:
        cost, gradient = objective(theta)
        yield theta, cost, gradient
        if np.abs(gradient).max() > _MAX_STEP / learning_rate:
            return
        theta = theta - learning_rate * gradient


def iterate_adaptive_steps(objective: Objective, theta: Floats) -> Iterates:
    """Gradient descent with the step size of Barzilai and Borwein.

    The last step s changed the gradient by d, so the curvature is about dᵀd / sᵀd, and the step size is its inverse.
    Such steps may raise the cost briefly, so the line search is non-monotone: it requires a cost below the maximum
    of the last ten.
    """
    cost, gradient = objective(theta)
    recent_costs = deque([cost], maxlen=10)
    step_size = 4.0  # On whitened columns the curvature at θ = 0 is ¼.
    while True:
        yield theta, cost, gradient
        slope = float(np.vdot(gradient, gradient))
        max_cost = max(recent_costs) * (1 + 1e-12)  # Near the optimum, costs differ by less than their rounding.
        while True:
            step = -step_size * gradient
            cost, new_gradient = objective(theta + step)
            if cost <= max_cost - 1e-4 * step_size * slope:
                break
            step_size /= 2
        change = new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            step_size = min(curvature / max(float(np.vdot(change, change)), 1e-300), 1e12)
        theta, gradient = theta + step, new_gradient
        recent_costs.append(cost)
