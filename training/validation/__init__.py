"""Cross-validation, and the checks on its results."""
