"""Schema inference: the role and type of each column of a training table."""
