"""A model packed for pixels in one set of units, ready to decide them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bayesmap.bands import Band
from bayesmap.devices import require_device
from bayesmap.errors import InputError
from bayesmap.theory.gaussian import chi_square_cut
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats, dtype_of, is_on_gpu
from bayesmap_kernels.discriminants.packing import Packing
from bayesmap_kernels.discriminants.problem import Densities, Rule
from bayesmap_kernels.pixels import flatten
from bayesmap_kernels.validity import Markers


class Decided(NamedTuple):
    labels: Any
    layers: dict[str, Any]
    """float32, each (layer bands, ...), with NaN at nodata."""
    redone: int | None
    """Pixels that float32 could not settle. It is not fetched for pixels that stay on a GPU."""


class Decider:
    """Picklable and thread-safe. Pixels are bands first, of any real type, with any strides.

    `bands` gives the scale and offset of each used band; without it, pixels are in model units.
    """

    def __init__(
        self, spec: ModelSpec, bands: Sequence[Band] | None = None, device: str = "cpu"
    ) -> None:
        self.spec, self.bands, self.device = spec, bands, device
        self.packing = Packing(_densities(spec, bands), _rule(spec))
        self._band_count = len(spec.inputs.used)

    def __reduce__(self) -> tuple[Any, ...]:
        return Decider, (self.spec, self.bands, self.device)

    @cached_property
    def _kernels(self) -> Any:
        """Found on first use, which may be on a worker with a GPU that this machine lacks."""
        require_device(self.device)
        module = "discriminants.cpu" if self.device == "cpu" else "cuda.gpu"
        return import_module(f"bayesmap_kernels.{module}")

    def decide(
        self,
        pixels: Any,
        valid: np.ndarray | None = None,
        layers: Collection[str] = (),
        priors: np.ndarray | None = None,
        *,
        nodata: Sequence[float | None] | None = None,
        rows: Sequence[int] | None = None,
    ) -> Decided:
        """Label each pixel. `rows` are the used bands' positions, and `nodata` has one for each.

        `priors` is (classes, ...). A pixel with no positive prior is nodata.
        """
        return self._run(pixels, valid, layers, priors, nodata, rows, exact=False)

    def discriminants(
        self,
        pixels: Any,
        valid: np.ndarray | None = None,
        *,
        nodata: Sequence[float | None] | None = None,
        rows: Sequence[int] | None = None,
    ) -> Floats:
        """(classes, ...): ln(prior × density) + d/2 ln 2π, in float64."""
        decided = self._run(pixels, valid, ("discriminants",), None, nodata, rows, exact=True)
        return decided.layers["discriminants"]

    def distances(self, pixels: np.ndarray) -> Floats:
        """To the nearest component, in float64: for a sample, that spares compiling a kernel."""
        return self._run(pixels, None, ("distance",), None, None, None, True).layers["distance"][0]

    def _run(
        self,
        pixels: Any,
        valid: np.ndarray | None,
        wanted: Collection[str],
        priors: np.ndarray | None,
        nodata: Sequence[float | None] | None,
        rows: Sequence[int] | None,
        exact: bool,
    ) -> Decided:
        dtype, shape, markers = dtype_of(pixels), pixels.shape[1:], None
        chosen = self._checked_rows(dtype, pixels.shape, rows)
        if nodata is not None and any(value is not None for value in nodata):
            markers = Markers.from_values(nodata, None, dtype, chosen)
        if type(pixels) is not np.ndarray and is_on_gpu(pixels):
            return self._run_resident(pixels, chosen, wanted, exact, markers)
        if valid is not None:
            valid = np.ascontiguousarray(valid, bool).reshape(shape).ravel().view(np.uint8)
        if priors is not None:
            priors = flatten(priors.reshape(len(self.spec.classes), *shape))
            priors = np.ascontiguousarray(priors, np.result_type(priors, np.float32))
        labels, layers, redone = self._kernels.decide(
            self.packing, pixels, chosen, valid, priors, wanted, exact, markers
        )
        found = {name: getattr(layers, name) for name in wanted}
        found = {name: layer.reshape((layer.shape[0], *shape)) for name, layer in found.items()}
        return Decided(labels.reshape(shape), found, redone)

    def _run_resident(self, pixels: Any, *settings: Any) -> Decided:
        kernels = self._kernels
        from bayesmap_kernels.cuda.foreign import why_unusable

        if reason := why_unusable(pixels, dtype_of(pixels)):
            raise InputError(reason)
        labels, layers = kernels.decide_resident(self.packing, pixels, *settings)
        return Decided(labels, layers, None)

    def _checked_rows(
        self, dtype: np.dtype, shape: tuple[int, ...], rows: Sequence[int] | None
    ) -> np.ndarray | None:
        """The kernels check no index, so all are checked here."""
        if dtype.kind not in "biuf":
            raise InputError(
                f"Pixels of type {dtype} cannot be classified. Give real numbers; for "
                "complex radar data, the amplitude or the power."
            )
        given = shape[0] if shape else 0
        if rows is None and given == self._band_count:
            return None
        if rows is None or len(rows) != self._band_count or min(rows) < 0 or max(rows) >= given:
            raise InputError(
                f"The model uses {self._band_count} bands, but the first axis of the pixels has "
                f"{given}. Put the bands first."
            )
        return np.array(rows, np.intp)


def _densities(spec: ModelSpec, bands: Sequence[Band] | None) -> Densities:
    if bands is None:
        bands = [Band()] * len(spec.inputs.used)
    gaussians = spec.gaussians
    # Equal matrices are found by value, so that a hand-written shared covariance is linear too.
    by_identity = {id(each.factor): each.factor for each in gaussians}
    by_value: dict[bytes, int] = {}
    position = {
        identity: by_value.setdefault(factor.tobytes(), len(by_value))
        for identity, factor in by_identity.items()
    }
    size, projection = spec.dimensions, spec.projection
    return Densities(
        means=np.array([each.mean for each in gaussians]),
        factors=np.frombuffer(b"".join(by_value)).reshape(-1, size, size),
        factor_of=np.array([position[id(each.factor)] for each in gaussians]),
        weights=np.array([part.weight for each in spec.classes for part in each.components]),
        firsts=np.cumsum([0, *(len(each.components) for each in spec.classes)]),
        scale=np.array([band.scale for band in bands], np.float64),
        offset=np.array([band.offset for band in bands], np.float64),
        projection=projection.matrix if projection else None,
        centre=projection.centre if projection else None,
    )


def _rule(spec: ModelSpec) -> Rule:
    decision = spec.decision
    if decision.needs_weights and decision.log_weights is None:
        raise ValueError("The rule's weights must be solved before it is packed.")
    rejects = (decision.outlier, decision.ambiguous)
    codes = [choice.id for choice in spec.choices]
    codes += [reject.outcome.id if reject else spec.nodata for reject in rejects]
    names = [each.name for each in spec.classes]
    return Rule(
        priors=spec.priors,
        codes=np.array([*codes, spec.nodata], spec.label_dtype),
        losses=spec.loss_matrix if decision.losses else None,
        log_weights=np.array(decision.log_weights) if decision.needs_weights else None,
        target=None if decision.target is None else names.index(decision.target),
        outlier=chi_square_cut(decision.outlier.level, spec.dimensions) if decision.outlier else 0,
        ambiguous=decision.ambiguous.level if decision.ambiguous else 0,
        temperature=spec.calibration.temperature,
    )
