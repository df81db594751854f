"""Plots, and the self-contained pages made of them: the model card, and the evaluation and monitor reports."""
