"""A ModelSpec, written as a model file that reads back exactly."""

from __future__ import annotations

import contextlib
import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.bands import Band, Inputs
from bayesmap.legend import Outcome
from bayesmap.model.file.layout import FORMAT
from bayesmap.model.file.statistics import StatisticsWriter
from bayesmap.model.fingerprints import solution_fingerprint
from bayesmap.storage.yaml import MAX_BYTES, dump_yaml
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Calibration, ModelSpec, Signature
from bayesmap.types import Floats

MAX_INLINE_NUMBERS = 10_000

Store = Callable[[str, Floats], Any]
"""Given the name of a stack and an array, what to write for the array."""


def model_files(spec: ModelSpec, path: Path) -> dict[Path, bytes]:
    """The content of each file of a model, in the order in which to publish them.

    The statistics are named by their hash, so they never replace those that the earlier YAML
    needs: stopped at any point, the folder holds the old model or the new one.
    """
    shared = _shared_covariance(spec)
    if _count_numbers(spec, shared) <= MAX_INLINE_NUMBERS:
        return {path: dump_yaml(_content(spec, shared, lambda _, array: array.tolist())).encode()}
    writer = StatisticsWriter()
    content = _content(spec, shared, writer.add)
    arrays = writer.to_bytes()
    digest = hashlib.sha256(arrays).hexdigest()
    sibling = path.with_name(f"{path.stem}.{digest[:12]}.npz")
    content["statistics"] = {"file": sibling.name, "sha256": digest}
    return {sibling: arrays, path: dump_yaml(content).encode()}


def own_statistics(model: Path) -> str | None:
    """The ending, such as `.9e720cb7ce63.npz`, of the statistics file that a model names."""
    named = re.search(rb"\.[0-9a-f]{12}\.npz", _text_of(model))
    return named[0].decode() if named else None


def remove_unused_statistics(model: Path, ending: str) -> None:
    """Remove a replaced model's `.npz`, unless its successor or a copy in the folder names it."""
    with contextlib.suppress(OSError):
        others = (each for each in model.parent.iterdir() if re.search(r"(?i)\.ya?ml", each.name))
        if not any(ending.encode() in _text_of(each) for each in (model, *others)):
            model.with_name(model.stem + ending).unlink()


def _text_of(path: Path) -> bytes:
    """Empty for anything that could not be loaded as a model."""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_BYTES:
            return path.read_bytes()
    return b""


def _shared_covariance(spec: ModelSpec) -> Floats | None:
    first, *others = (gaussian.covariance for gaussian in spec.gaussians)
    same = all(other is first or np.array_equal(other, first) for other in others)
    return first if others and same else None


def _count_numbers(spec: ModelSpec, shared: Floats | None) -> int:
    count = len(spec.gaussians) * spec.dimensions
    count += shared.size if shared is not None else count * spec.dimensions
    if spec.projection:
        count += spec.projection.matrix.size + spec.projection.centre.size
    return count


def _content(spec: ModelSpec, shared: Floats | None, store: Store) -> dict[str, Any]:
    """What a person is most likely to edit comes before the long lists of numbers."""
    projection = spec.projection and {
        "kind": str(spec.projection.kind),
        "centre": store("centres", spec.projection.centre),
        "matrix": store("projections", spec.projection.matrix),
    }
    calibration = {name: float(value) for name, value in asdict(spec.calibration).items()}
    return _without_none(
        format=FORMAT,
        **_inputs(spec.inputs),
        coverage=_plain(float, spec.coverage),
        likelihood=_plain(float, spec.likelihood),
        held_out_error=_plain(float, spec.held_out_error),
        calibration=calibration if spec.calibration != Calibration() else None,
        decision=_decision(spec),
        classes=[_signature(each, shared is None, store) for each in spec.classes],
        covariance=None if shared is None else store("covariances", shared),
        projection=projection,
        trained_on=list(spec.trained_on) or None,
    )


def _inputs(inputs: Inputs) -> dict[str, Any]:
    uses_all = tuple(inputs.used) == tuple(range(len(inputs.bands)))
    return {
        "bands": list(map(_band, inputs.bands)),
        "used": None if uses_all else [int(position) + 1 for position in inputs.used],
        "units": "stored" if inputs.stored_units else None,
    }


def _band(band: Band) -> Any:
    entry = _without_none(
        name=_plain(str, (band.name or "").strip() or None),
        common_name=_plain(str, band.common_name),
        scale=float(band.scale) if band.is_scaled else None,
        offset=float(band.offset) if band.is_scaled else None,
    )
    return entry if entry.keys() - {"name"} else entry.get("name")


def _outcome(outcome: Outcome | Signature) -> dict[str, Any]:
    return _without_none(
        id=int(outcome.id), name=str(outcome.name), color=_plain(str, outcome.color)
    )


def _signature(signature: Signature, with_covariance: bool, store: Store) -> dict[str, Any]:
    def statistics(gaussian: Gaussian) -> dict[str, Any]:
        return _without_none(
            mean=store("means", gaussian.mean),
            covariance=store("covariances", gaussian.covariance) if with_covariance else None,
        )

    entry = _outcome(signature) | _without_none(
        prior=signature.prior, samples=_plain(int, signature.samples)
    )
    if len(signature.components) == 1:
        return entry | statistics(signature.components[0].gaussian)
    parts = [{"weight": part.weight} | statistics(part.gaussian) for part in signature.components]
    return entry | {"components": parts}


def _decision(spec: ModelSpec) -> dict[str, Any]:
    decision, weights = spec.decision, spec.decision.log_weights
    losses = [
        _without_none(decide=str(loss.decide), truth=_plain(str, loss.truth), cost=float(loss.cost))
        for loss in decision.losses
    ]
    rejects = {
        kind: {"level": float(reject.level)} | _outcome(reject.outcome)
        for kind, reject in decision.rejects.items()
    }
    solved = weights and {
        "log_weights": [None if each == -math.inf else float(each) for each in weights],
        "fingerprint": solution_fingerprint(spec, weights),
    }
    return _without_none(
        rule=decision.rule,
        target=_plain(str, decision.target),
        false_alarm=_plain(float, decision.false_alarm),
        actions=list(map(_outcome, decision.actions)) or None,
        losses=losses or None,
        reject=rejects or None,
        solved=solved,
    )


def _without_none(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _plain(kind: type, value: Any) -> Any:
    """YAML cannot represent numpy's scalars."""
    return None if value is None else kind(value)
