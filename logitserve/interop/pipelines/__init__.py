"""Import of a fitted scikit-learn pipeline."""
