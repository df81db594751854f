"""What a model is: features, validation, terms, the predictor, the artifact and the store."""
