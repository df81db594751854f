"""The logistic loss and the solvers that minimise it, for training, recalibration and imports."""
