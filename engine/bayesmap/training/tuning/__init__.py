"""Choosing a model's settings by cross-validation."""
