"""Predicting a model's errors from the model alone."""
