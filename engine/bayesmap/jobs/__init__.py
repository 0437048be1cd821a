"""Batches: a job file, the scenes that still need a map, and the state kept between runs."""
