"""Explicit SIMD for Numba."""
