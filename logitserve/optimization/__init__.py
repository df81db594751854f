"""The logistic loss, and the Newton solver that minimises it, for training, recalibration and imports."""
