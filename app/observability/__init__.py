"""Metrics, logs, traces and the prediction log of a worker."""
