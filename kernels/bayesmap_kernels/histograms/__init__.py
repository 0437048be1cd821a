"""Counting pixels, and splitting their histogram."""
