"""The public model: a ModelSpec applied to numpy, Dask, xarray and CUDA arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmap.bands import Band
from bayesmap.errors import InputError
from bayesmap.model.fingerprints import fingerprint
from bayesmap.names import listing
from bayesmap.report.display import Displayed
from bayesmap.scenes.pixelwise import PixelFunction, as_array, as_tuple
from bayesmap.theory.spec import ModelSpec, Signature
from bayesmap.types import Floats, dtype_of, is_on_gpu, is_xarray

if TYPE_CHECKING:
    from bayesmap.model.packed import Decider
    from bayesmap.model.prediction import Output
    from bayesmap.theory.surfaces import Quadric


PerBand = float | Sequence[float | None] | None


class Model(Displayed):
    """Classes and a decision rule. It does not change, and can be pickled or shared by threads.

    Pixels are bands first, with any further axes: all the bands of the training scene, or only
    those used. A numpy, masked, Dask (lazily), xarray or CUDA array gives the same kind back.
    `nodata`, `scale` and `offset` are one number or one per band, and default to an xarray
    object's attributes. NaN, infinity and masked values are always nodata.
    """

    def __init__(self, spec: ModelSpec, notes: Iterable[str] = ()) -> None:
        if spec.decision.needs_weights and spec.decision.log_weights is None:
            from bayesmap.theory.rules import solve_weights

            spec = solve_weights(spec)
        self._spec, self._notes = spec, tuple(notes)
        # Packing a model costs far more than deciding a few pixels.
        self._decider = lru_cache(4)(self._new_decider)
        self._function = lru_cache(8)(self._new_function)

    @property
    def spec(self) -> ModelSpec:
        """Every value of the model, with the rule's weights solved."""
        return self._spec

    @property
    def notes(self) -> tuple[str, ...]:
        """What was dropped, shrunk or assumed in training or importing it."""
        return self._notes

    @property
    def classes(self) -> tuple[Signature, ...]:
        """In the order of the first axis of posteriors and discriminants."""
        return self._spec.classes

    @property
    def priors(self) -> Floats:
        return self._spec.priors

    @property
    def bands(self) -> tuple[Band, ...]:
        """The bands that the model uses."""
        return self._spec.inputs.used_bands

    @property
    def legend(self) -> dict[int, str]:
        """The name of each value that `predict` gives: classes, actions and rejections."""
        return {outcome.id: outcome.name for outcome in self._spec.outcomes}

    @property
    def nodata(self) -> int:
        """What `predict` gives for a missing pixel."""
        return self._spec.nodata

    def predict(
        self,
        pixels: Any,
        *,
        nodata: PerBand = None,
        scale: PerBand = None,
        offset: PerBand = None,
        device: str = "cpu",
    ) -> Any:
        """(bands, ...) to (...): the id decided for each pixel, or `self.nodata`."""
        return self._apply("labels", pixels, (nodata, scale, offset), device)

    def posteriors(
        self,
        pixels: Any,
        *,
        nodata: PerBand = None,
        scale: PerBand = None,
        offset: PerBand = None,
        device: str = "cpu",
    ) -> Any:
        """(bands, ...) to float32 (classes, ...): P(class | pixel), or NaN."""
        return self._apply("posteriors", pixels, (nodata, scale, offset), device)

    def discriminants(
        self, pixels: Any, *, nodata: PerBand = None, scale: PerBand = None, offset: PerBand = None
    ) -> Any:
        """(bands, ...) to float64 (classes, ...): ln(prior × density) + (d / 2) ln 2π, or NaN."""
        return self._apply("discriminants", pixels, (nodata, scale, offset), "cpu")

    def surface(self, first: str | int, second: str | int, *, by_rule: bool = False) -> Quadric:
        """The quadric on which two classes' discriminants are equal. Give names or ids.

        With `by_rule`, losses and solved weights count too, as they do in the map.
        """
        from bayesmap.theory.surfaces import surface

        return surface(self._spec, first, second, by_rule)

    def decider(self, bands: tuple[Band, ...], device: str = "cpu") -> Decider:
        """The model packed for pixels in the units of these bands. It is kept for the next call."""
        return self._decider(bands, device)

    def to_dict(self) -> dict[str, Any]:
        """A description without the statistics, as JSON holds it."""
        spec = self._spec
        return {
            "bands": [spec.inputs.bands[row].name or str(row + 1) for row in spec.inputs.used],
            "features": spec.projection and f"{spec.projection.kind}:{spec.dimensions}",
            "rule": spec.decision.rule,
            "coverage": spec.coverage,
            "classes": [
                {key: getattr(each, key) for key in ("id", "name", "color", "prior", "samples")}
                | {"components": len(each.components)}
                for each in spec.classes
            ],
            "other_outcomes": [vars(each).copy() for each in spec.outcomes[len(spec.classes) :]],
            "notes": list(self._notes),
        }

    def __repr__(self) -> str:
        names = [signature.name for signature in self.classes]
        listed = listing(names, 8)
        rule = self._spec.decision.rule
        return f"<Model of {len(names)} classes ({listed}) on {len(self.bands)} bands, {rule}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._spec, self._notes)

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._spec)

    def _apply(self, output: Output, pixels: Any, settings: tuple[Any, ...], device: str) -> Any:
        if type(pixels) is not np.ndarray:
            if is_xarray(pixels):
                return self._apply_to_xarray(output, pixels, settings, device)
            if is_on_gpu(pixels):
                device = "cuda"
            else:
                pixels = as_array(pixels)
        count, storage = _describe(pixels)
        if len(self._spec.inputs.bands) == 1 and len(pixels.shape) == 1 and count != 1:
            pixels, count = pixels[None], 1  # a plain list of values for a one-band model
        function = self._function(output, device, count, storage, *map(as_tuple, settings))
        return function.of_stack(pixels)

    def _apply_to_xarray(
        self, output: Output, pixels: Any, settings: tuple[Any, ...], device: str
    ) -> Any:
        from bayesmap.scenes.xarray import XarrayBands

        inputs, (nodata, *units) = self._spec.inputs, map(as_tuple, settings)
        array = XarrayBands.of(pixels, len(inputs.bands) == 1, inputs.stored_units)
        storage = tuple((each.is_integer, each.is_int8) for each in array.metadata)
        nodata = array.nodata if nodata is None else nodata
        function = self._function(output, device, array.bands, storage, nodata, *units)
        return array.apply(function, self._spec.legend)

    def _new_function(
        self, output: Output, device: str, bands: Any, storage: Any, *settings: Any
    ) -> PixelFunction:
        """`storage` says of each band whether it holds integers, and whether it is stored as int8.

        A plain array gives its number of bands and one such pair, which are quicker to look up.
        """
        from bayesmap.model.prediction import UnitsCheck, match_array, prediction
        from bayesmap.options import RunOptions
        from bayesmap.scenes.embeddings import decoding

        if is_plain := isinstance(bands, int):
            bands, storage = (Band(),) * bands, (storage,) * bands
        are_integers, are_int8 = zip(*storage, strict=True) if storage else ((), ())
        rows, units, nodata = match_array(self._spec.inputs, bands, are_integers, *settings)
        decider = self.decider(units, RunOptions.from_keywords({"device": device}).device)
        is_all = rows == tuple(range(len(bands)))
        function = prediction(decider, output, None if is_all else rows, nodata)
        lookups = tuple(
            decoding(band, self._spec.inputs, at) if are_int8[row] else None
            for at, (row, band) in enumerate(zip(rows, units, strict=True))
        )
        if any(lookups):
            return replace(function, lookups=lookups)
        if is_plain:
            return function
        # Attributes outlive arithmetic, or are dropped by it, so they may not describe the values.
        return replace(function, check=UnitsCheck.of(self._spec, units, nodata))

    def _new_decider(self, bands: tuple[Band, ...], device: str) -> Decider:
        # Imported here so that reading, saving and inspecting a model do not wait for Numba.
        from bayesmap.model.packed import Decider

        return Decider(self._spec, bands, device)


def _describe(pixels: Any) -> tuple[int, tuple[bool, bool]]:
    """The number of bands, and whether they are integers and int8."""
    dtype = dtype_of(pixels)
    if dtype.kind not in "iuf" or not pixels.shape:
        raise InputError(
            f"Pixels must be real numbers with bands first, not {dtype.name} of shape "
            f"{tuple(pixels.shape)}. For a file, use bayesmap.classify."
        )
    if (count := pixels.shape[0]) != count:
        raise InputError("The number of bands is unknown. Call compute_chunk_sizes() first.")
    return count, (dtype.kind != "f", dtype.char == "b")
