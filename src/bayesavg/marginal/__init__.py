"""The evidence of any model, an estimator a file."""
