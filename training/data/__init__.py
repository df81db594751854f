"""Datasets: the rows to train on, and the tables of the two bundled models."""
