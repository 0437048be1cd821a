"""Whole jobs, each joining files, tiling, arrays and reports."""
