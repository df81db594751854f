"""The model versions that a worker holds in memory."""
