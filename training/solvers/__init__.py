"""The loss, and the solvers that minimise it."""
