"""Bayes-optimal class maps and thresholds from satellite rasters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesmap.version import __version__ as __version__

if TYPE_CHECKING:
    from bayesmap.arrays.model import Model as Model
    from bayesmap.errors import BayesmapError as BayesmapError
    from bayesmap.errors import EmptyError as EmptyError
    from bayesmap.errors import InputError as InputError
    from bayesmap.errors import MisfitError as MisfitError
    from bayesmap.errors import WorkError as WorkError
    from bayesmap.tasks.assess import assess as assess
    from bayesmap.tasks.batch import run as run
    from bayesmap.tasks.bench import bench as bench
    from bayesmap.tasks.classify import classify as classify
    from bayesmap.tasks.inspect import inspect as inspect
    from bayesmap.tasks.models import load_model as load_model
    from bayesmap.tasks.models import save_model as save_model
    from bayesmap.tasks.sample import sample as sample
    from bayesmap.tasks.threshold import threshold as threshold
    from bayesmap.tasks.train import train as train
    from bayesmap.theory.decide import decide as decide
    from bayesmap.theory.gaussian import Gaussian as Gaussian

# Loaded on first use, so that `--help` does not wait for numpy, Numba or GDAL.
_HOMES = {
    "BayesmapError": "errors",
    "EmptyError": "errors",
    "Gaussian": "theory.gaussian",
    "InputError": "errors",
    "MisfitError": "errors",
    "Model": "arrays.model",
    "WorkError": "errors",
    "assess": "tasks.assess",
    "bench": "tasks.bench",
    "classify": "tasks.classify",
    "decide": "theory.decide",
    "inspect": "tasks.inspect",
    "load_model": "tasks.models",
    "run": "tasks.batch",
    "sample": "tasks.sample",
    "save_model": "tasks.models",
    "threshold": "tasks.threshold",
    "train": "tasks.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return import_module("bayesmap.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesmap' has no attribute {name!r}")
    return getattr(import_module(f"bayesmap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "sklearn"]
