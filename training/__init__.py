"""From a table to a stored model: fitting, evaluation and the model card."""
