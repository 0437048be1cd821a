"""Bayes-optimal class maps and thresholds from satellite rasters."""

import lazy_loader

# The names of __init__.pyi load on first use, so that `--help` does not wait for Numba or GDAL.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `from bayesmap import *` must not need an optional library.
__all__ = [name for name in _names if name != "sklearn"]
