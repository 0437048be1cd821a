"""Measuring a map or a model against reference data."""
