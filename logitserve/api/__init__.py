"""The Python API. Each function imports the libraries that it needs, so that the others cost no start-up time."""
