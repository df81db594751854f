"""The additive model as a scikit-learn estimator."""
