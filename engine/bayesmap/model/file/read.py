"""A model file, read into a ModelSpec."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmap.bands import Band, Inputs
from bayesmap.errors import InputError, suggest
from bayesmap.model.file.config import build_decision, check_all_or_none, read_bands, read_classes
from bayesmap.model.file.layout import read_layout
from bayesmap.model.file.statistics import Statistics
from bayesmap.model.fingerprints import solution_fingerprint
from bayesmap.names import NameIndex
from bayesmap.schema import Key
from bayesmap.storage.yaml import Document
from bayesmap.theory.gaussian import Gaussian, frozen
from bayesmap.theory.spec import (
    Calibration,
    Component,
    ModelSpec,
    Projection,
    Signature,
    check_size,
    fill_ids,
)
from bayesmap.types import Floats


@dataclass(frozen=True)
class _GaussianEntry:
    """One Gaussian as the file gives it."""

    key: Key
    weight: float
    mean: Any
    covariance: Any
    covariance_key: Key

    @cached_property
    def covariance_identity(self) -> object:
        """Equal for parts that share a covariance, by reference, by alias or by repeating it."""
        return str(self.covariance) if self.covariance_key != ("covariance",) else None


def read_model(document: Document) -> ModelSpec:
    """The model in a YAML document. Solved weights are kept only if they solve this very model."""
    with document.located():
        content = read_layout(document)
        statistics = Statistics(content.get("statistics"), document.path.resolve().parent)
        classes = _signatures(content, statistics)
        projection = _projection(content.get("projection"), statistics)
        size = classes[0].components[0].gaussian.dimensions
        decision = content.get("decision", {})
        spec = ModelSpec(
            classes,
            _inputs(content, projection.matrix.shape[1] if projection else size),
            build_decision(decision, classes),
            projection,
            Calibration(**content.get("calibration", {})),
            content.get("coverage"),
            content.get("likelihood"),
            content.get("held_out_error"),
            tuple(content.get("trained_on", ())),
        )
    if solved := decision.get("solved"):
        weights = tuple(-math.inf if each is None else each for each in solved["log_weights"])
        if solved["fingerprint"] == solution_fingerprint(spec, weights):
            return replace(spec, decision=replace(spec.decision, log_weights=weights))
    return spec


def _signatures(content: dict[str, Any], statistics: Statistics) -> tuple[Signature, ...]:
    entries = content["classes"]
    if not entries:
        raise InputError("A model needs `classes`, each with a name, a mean and a covariance.")
    settings = read_classes(entries)
    parts = [
        _gaussian_entries(entry, ("classes", index), content) for index, entry in enumerate(entries)
    ]
    gaussians = iter(_gaussians([part for each in parts for part in each], statistics))
    ids = fill_ids([each.id for each in settings])
    return tuple(
        Signature(
            id=code,
            name=each.name or str(code),
            components=tuple(Component(part.weight, next(gaussians)) for part in own),
            prior=1.0 if each.prior is None else each.prior,
            color=each.color,
            samples=entry.get("samples"),
        )
        for code, each, own, entry in zip(ids, settings, parts, entries, strict=True)
    )


def _gaussian_entries(
    entry: dict[str, Any], key: Key, content: dict[str, Any]
) -> list[_GaussianEntry]:
    if "components" not in entry:
        return [_gaussian_entry(entry, key, content)]
    for word in ("mean", "covariance"):
        if word in entry:
            message = f"A class with components has no {word} of its own. Move it into one."
            raise InputError(message, (*key, word))
    key = (*key, "components")
    check_all_or_none(entry["components"], "weight", key)
    return [
        _gaussian_entry(each, (*key, index), content)
        for index, each in enumerate(entry["components"])
    ]


def _gaussian_entry(entry: dict[str, Any], key: Key, content: dict[str, Any]) -> _GaussianEntry:
    if "mean" not in entry:
        raise InputError(
            "This class has no mean. Add a mean and a covariance or, if the file is a config, "
            "pass it as --config.",
            key,
        )
    holder, place = (entry, key) if "covariance" in entry else (content, ())
    if "covariance" not in holder:
        raise InputError("This mean has no covariance. Add one, or one for the whole file.", key)
    weight = entry.get("weight", 1.0)
    return _GaussianEntry(key, weight, entry["mean"], holder["covariance"], (*place, "covariance"))


def _gaussians(parts: Sequence[_GaussianEntry], statistics: Statistics) -> list[Gaussian]:
    """Each distinct covariance is factorised once, and only after the size has been checked."""
    means = [statistics.array(part.mean, 1, (*part.key, "mean")) for part in parts]
    check_size(
        1, len(parts), len({part.covariance_identity for part in parts}), max(map(len, means))
    )
    with _one_blas_thread(len(means[0])):
        return _factorised(parts, means, statistics)


def _one_blas_thread(size: int) -> AbstractContextManager[Any]:
    """On a busy machine, BLAS threads took 90 ms for a 200 × 200 factor; one takes under 1 ms."""
    if size < 32:
        return nullcontext()
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def _factorised(
    parts: Sequence[_GaussianEntry], means: Sequence[Floats], statistics: Statistics
) -> list[Gaussian]:
    first: dict[object, Gaussian] = {}
    gaussians = []
    for part, mean in zip(parts, means, strict=True):
        matrix = part.covariance_identity
        try:
            if matrix in first:
                gaussians.append(first[matrix].moved_to(mean))
            else:
                first[matrix] = Gaussian(
                    mean, statistics.array(part.covariance, 2, ("covariance",))
                )
                gaussians.append(first[matrix])
        except InputError as error:
            key = (*part.key, "mean") if error.key == ("mean",) else part.covariance_key
            raise InputError(str(error), key) from None
    return gaussians


def _projection(entry: dict[str, Any] | None, statistics: Statistics) -> Projection | None:
    if entry is None:
        return None
    matrix = statistics.array(entry["matrix"], 2, ("projection", "matrix"))
    centre = entry.get("centre", np.zeros(matrix.shape[1]))
    centre = statistics.array(centre, 1, ("projection", "centre"))
    return Projection(frozen(matrix), frozen(centre), entry.get("kind", "custom"))


def _inputs(content: dict[str, Any], count: int) -> Inputs:
    if "used" in content and "bands" not in content:
        raise InputError("`used` picks from `bands`. List the scene's bands too.", ("used",))
    bands = read_bands(content) or (Band(),) * count
    names = [band.name or "" for band in bands]
    index, used = NameIndex(names), []
    for entry, word in enumerate(content.get("used", ())):
        position = int(word) - 1 if word.isdecimal() and len(word) < 10 else index.find(word)
        if position is None:
            hint = suggest(word, filter(None, names)) if any(names) else "Give its number."
            raise InputError(f"There is no band '{word}'. {hint}", ("used", entry))
        used.append(position)
    return Inputs(bands, tuple(used or range(len(bands))), content.get("units") == "stored")
