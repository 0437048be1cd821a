"""Frozen values and float64 maths."""
