"""Bayes decision theory in float64: Gaussians, the model as a value, rules and error rates."""
