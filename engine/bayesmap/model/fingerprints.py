"""Hashes of a model's values, the same on any machine and whatever file it came from."""

from __future__ import annotations

import hashlib
import json
from dataclasses import astuple
from typing import Any

from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats


def array_fingerprint(array: Floats) -> str:
    # Adding zero turns -0.0 into 0.0.
    return hashlib.sha256((array + 0.0).astype("<f8").tobytes()).hexdigest()


def problem_fingerprint(spec: ModelSpec) -> str:
    """Of all that solved weights depend on. Model files store it, so it must not change."""
    decision = spec.decision
    distinct = {id(gaussian.covariance): gaussian.covariance for gaussian in spec.gaussians}
    matrices = {key: array_fingerprint(matrix) for key, matrix in distinct.items()}
    return _digest(
        decision.rule,
        [each.name == decision.target for each in spec.classes],
        decision.false_alarm,
        array_fingerprint(spec.loss_matrix),
        [[each.prior, *(part.weight for part in each.components)] for each in spec.classes],
        [[array_fingerprint(each.mean), matrices[id(each.covariance)]] for each in spec.gaussians],
    )


def solution_fingerprint(spec: ModelSpec, log_weights: tuple[float, ...]) -> str:
    """Ties stored weights to the problem that they solve."""
    return _digest(problem_fingerprint(spec), list(map(float, log_weights)))[:16]


def fingerprint(spec: ModelSpec) -> str:
    """Of all that can change a map: its values, its legend or whether it is made."""
    inputs, projection = spec.inputs, spec.projection
    return _digest(
        solution_fingerprint(spec, spec.decision.log_weights or ()),
        {kind: reject.level for kind, reject in spec.decision.rejects.items()},
        [(int(each.id), each.name, each.color) for each in spec.outcomes],
        [(b.name, b.common_name, float(b.scale), float(b.offset)) for b in inputs.bands],
        [list(map(int, inputs.used)), inputs.stored_units],
        projection and list(map(array_fingerprint, (projection.matrix, projection.centre))),
        list(map(float, astuple(spec.calibration))),
        None if spec.coverage is None else float(spec.coverage),
        # Left out where absent, so that models from before it was recorded keep their hash.
        *(() if spec.likelihood is None else (float(spec.likelihood),)),
    )


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=float).encode()).hexdigest()
