"""Loading, saving and converting models."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesmap.errors import InputError
from bayesmap.model.file.config import ConfigSource, read_config, read_training_config
from bayesmap.model.file.read import read_model
from bayesmap.model.file.write import model_files, own_statistics, remove_unused_statistics
from bayesmap.model.fingerprints import fingerprint
from bayesmap.model.model import Model
from bayesmap.model.signatures import detect
from bayesmap.model.signatures.priors import prior_table_beside
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.location import PathLike
from bayesmap.storage.publish import Publication, check_destination
from bayesmap.storage.yaml import parse_yaml, read_limited
from bayesmap.theory.spec import ModelSpec


def load_model(path: PathLike, config: ConfigSource | None = None) -> Model:
    """Read a model file, or signatures from GRASS, ArcGIS, SAGA or OTB.

    `config` is laid over it: a config in YAML or a dict, or an ArcGIS file of priors.
    """
    return as_model(_model_file(path), config)


def save_model(model: Model, path: PathLike, overwrite: bool = True) -> None:
    """Write a model file, whole or not at all."""
    if not isinstance(model, Model):
        raise InputError(f"Cannot save a {type(model).__name__}. Call save_model(model, path).")
    check_destination(path, overwrite, "model")
    *statistics, (file, text) = model_files(model.spec, Path(path)).items()
    replaced = own_statistics(file)
    with Publication(overwrite) as publication:
        draft = publication.draft(file)
        draft.write_bytes(text)
        for sibling, arrays in statistics:
            draft.with_name(sibling.name).write_bytes(arrays)
    if replaced:
        remove_unused_statistics(file, replaced)


@protects_inputs
def convert(
    path: PathLike, output: PathLike, config: ConfigSource | None = None, overwrite: bool = False
) -> Model:
    """Save the signatures or the model at `path` as a model file, and return that model.

    `config` is laid over it first, as in `load_model`. `overwrite` replaces an existing output.
    """
    model = load_model(path, config)
    save_model(model, output, overwrite)
    return model


def as_model(
    model: Model | ModelSpec | PathLike,
    config: ConfigSource | None = None,
    priors: Mapping[Any, float] | None = None,
) -> Model:
    """The model that is given or named, with any config and priors laid over it."""
    overlay = read_training_config(config or None, priors)
    if isinstance(model, Model) and overlay is None:
        return model
    notes: tuple[str, ...] = ()
    if isinstance(model, Model):
        spec, notes = model.spec, model.notes
    elif isinstance(model, ModelSpec):
        spec = model
    else:
        spec, notes = _read(_model_file(model), has_priors=bool(overlay and overlay.has_priors))
    return Model(overlay.apply(spec), (*notes, *overlay.notes)) if overlay else Model(spec, notes)


def _read(file: Path, has_priors: bool) -> tuple[ModelSpec, tuple[str, ...]]:
    content = read_limited(file, detect.MAX_BYTES)
    spec, notes = detect.read_signatures(content, file) or (
        read_model(parse_yaml(content, file)),
        (),
    )
    if not has_priors and (table := prior_table_beside(file)):
        return read_config(table).apply(spec), (*notes, f"Priors are from {table.name}.")
    return spec, notes


def model_hash(model: Model) -> str:
    """Changes with anything that can change a map, and not with the file's layout or comments."""
    return fingerprint(model.spec)


def _model_file(path: PathLike) -> Path:
    """The file that a path to a model means. GRASS names a signature by its folder."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a model. Give a Model or a file name.")
    if "://" in os.fspath(path):
        raise InputError(f"Cannot read {os.fspath(path)}: a model is a local file. Download it.")
    inner = Path(path, "sig")
    return inner if os.path.isfile(inner) else Path(path)  # noqa: PTH113 (this one never raises)
