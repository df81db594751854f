"""Correcting the log-odds of a stored model on a new table."""
