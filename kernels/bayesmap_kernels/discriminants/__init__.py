"""Gaussian discriminants and decision rules, from packing a model to labelling pixels."""
