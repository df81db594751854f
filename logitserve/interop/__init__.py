"""Conversions to and from scikit-learn and SQL."""
