"""The content common to all signature formats, and its conversion to a model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesmap.bands import Inputs, name_bands
from bayesmap.errors import InputError
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec, Signature, check_size, fill_ids
from bayesmap.types import Floats


@dataclass(frozen=True)
class ImportedGaussian:
    """A Gaussian as it was written, which rounding may have left indefinite."""

    mean: Floats
    covariance: Floats
    weight: float = 1.0


@dataclass(frozen=True)
class ImportedClass:
    parts: Sequence[ImportedGaussian]
    id: int | None = None
    name: str = ""
    samples: int | None = None
    color: str | None = None


@dataclass(frozen=True)
class Imported:
    classes: Sequence[ImportedClass]
    bands: Sequence[str | None]
    relative_step: float = 0.0
    absolute_step: float = 0.0
    """The precision to which the file rounds numbers: relative to their size, or absolute."""
    used: tuple[int, ...] | None = None


def to_spec(imported: Imported, path: Path) -> tuple[ModelSpec, tuple[str, ...]]:
    """The model and its notes. Like the tools, it takes stored units and equal priors."""
    try:
        classes, notes = _signatures(imported)
        bands = name_bands(imported.bands)
        inputs = Inputs(bands, imported.used or tuple(range(len(bands))), stored_units=True)
        return ModelSpec(classes, inputs), notes
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _signatures(imported: Imported) -> tuple[tuple[Signature, ...], tuple[str, ...]]:
    entries = imported.classes
    parts = [part for entry in entries for part in entry.parts]
    if not parts:
        raise InputError(
            "The file holds no classes. Tools can drop them all on values from 0 to 1: train on "
            "integers there, or with bayesmap train."
        )
    check_size(len(entries), len(parts), len(parts), len(parts[0].mean))
    typical = np.mean([np.abs(part.covariance.diagonal()) for part in parts], axis=0)
    ids = fill_ids([entry.id for entry in entries])
    signatures, repaired = [], []
    for entry, code, name in zip(entries, ids, _names(entries, ids), strict=True):
        components = []
        for part in entry.parts:
            covariance = _positive_definite(
                part.covariance, _rounding_steps(part, typical, imported), name
            )
            if covariance is not part.covariance:
                repaired.append(name)
            components.append(Component(part.weight, Gaussian(part.mean, covariance)))
        signatures.append(Signature(code, name, tuple(components), 1, entry.color, entry.samples))
    return tuple(signatures), _notes(imported, ids, repaired, typical)


def _names(entries: Sequence[ImportedClass], ids: Sequence[int]) -> list[str]:
    counts = Counter(entry.name for entry in entries)
    return [
        entry.name if entry.name and counts[entry.name] == 1 else f"{entry.name} {code}".strip()
        for entry, code in zip(entries, ids, strict=True)
    ]


def _rounding_steps(part: ImportedGaussian, typical: Floats, imported: Imported) -> Floats:
    """Per band, the rounding step of its variance."""
    if not typical.all():
        raise InputError(
            f"Band {np.argmin(typical) + 1} has a variance of 0 in every class: it is constant, "
            "or the file keeps too few decimals. Train without it, or with bayesmap train."
        )
    variances = part.covariance.diagonal()
    scale = np.where(variances > 0, variances, typical)
    return imported.absolute_step + imported.relative_step * scale


def _positive_definite(covariance: Floats, steps: Floats, name: str) -> Floats:
    """The covariance itself or, if it is not positive definite, one within the file's rounding."""
    unit = np.sqrt(np.outer(steps, steps))
    values, vectors = np.linalg.eigh(covariance / unit)
    if values[0] > max(1e-3, 1e-15 * values[-1]):
        return covariance
    # Each entry is within half a step of the truth, so an eigenvalue is within d/2 steps.
    if values[0] < -len(values):
        raise InputError(
            f"The covariance of class '{name}' is not positive definite, by more than the file's "
            "rounding explains. Train the signatures again."
        )
    return (vectors * np.maximum(values, 0.5)) @ vectors.T * unit


def _notes(
    imported: Imported, ids: Sequence[int], repaired: Sequence[str], typical: Floats
) -> tuple[str, ...]:
    notes = []
    if all(entry.id is None for entry in imported.classes):
        notes.append(f"The signatures hold no class ids, so classes are numbered 1 to {len(ids)}.")
    if typical.min() < 1000 * imported.absolute_step:
        notes.append(
            "The file keeps three digits or fewer of some variances. Training with bayesmap "
            "would give a more exact model."
        )
    if repaired:
        notes.append(
            "Covariances that were singular as written were widened by the file's last digit, "
            f"for class {', '.join(dict.fromkeys(repaired))}."
        )
    if any("\ufffd" in entry.name for entry in imported.classes):
        notes.append("Some class names are not UTF-8, and lost letters. Save the file as UTF-8.")
    return tuple(notes)
