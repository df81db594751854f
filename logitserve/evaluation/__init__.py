"""Metrics, calibration and drift, shared by training, `evaluate` and monitoring."""
