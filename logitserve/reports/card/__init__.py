"""The model card: one self-contained page about one version."""
