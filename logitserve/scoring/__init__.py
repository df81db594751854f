"""Matching the columns of a table to the fields of a model, and scoring the table."""
