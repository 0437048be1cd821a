"""Predictions on xarray objects, as rioxarray, odc-stac and stackstac make them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr

from bayesmap.bands import Band, Inputs, name_bands
from bayesmap.errors import InputError
from bayesmap.model.prediction import Prediction
from bayesmap.model.storage import Storage, hashable
from bayesmap.sensors import is_generic

_BAND_DIMENSIONS = ("band", "bands", "variable", "channel", "wavelength")
_OTHER_DIMENSIONS = ("time", "y", "x", "lat", "lon", "latitude", "longitude")
_GRID_ATTRIBUTES = ("crs", "transform", "resolution", "grid_mapping", "spec", "AREA_OR_POINT")


@dataclass(frozen=True)
class _Facts:
    """What an object says of one band."""

    name: str | None
    colour: str | None
    integers: bool
    nodata: Any
    pending: tuple[Any, Any]
    """The scale and offset that would give physical values."""
    applied: tuple[Any, Any]
    """Those that xarray, or stackstac, has already applied."""

    def units(self, stored: bool) -> tuple[Any, Any]:
        """The scale and offset that lead to a model's units."""
        scale, offset = self.applied if stored else self.pending
        # rioxarray reports a scale of 1 and an offset of 0 for a file that declares none.
        if scale in (None, 1) and not offset:
            return None, None
        return (1 / (scale or 1), -(offset or 0) / (scale or 1)) if stored else (scale, offset)


@dataclass(frozen=True)
class Labelled:
    """A DataArray with a band dimension, or a DataArray per band."""

    source: xr.DataArray | xr.Dataset
    arrays: tuple[xr.DataArray, ...]
    dimension: Hashable | None
    facts: tuple[_Facts, ...]

    @classmethod
    def of(cls, source: xr.DataArray | xr.Dataset, inputs: Inputs) -> Labelled:
        arrays = _variables(source) if isinstance(source, xr.Dataset) else (source,)
        dimension = _band_dimension(arrays[0], inputs) if len(arrays) == 1 else None
        if dimension is None:
            return cls(source, arrays, None, tuple(_facts(array, None)[0] for array in arrays))
        return cls(source, arrays, dimension, _facts(arrays[0], dimension))

    def storage(self, inputs: Inputs, nodata: Any, scale: Any, offset: Any) -> Storage:
        """Each setting that is given takes the place of the object's own."""
        named = name_bands([facts.name for facts in self.facts])
        bands: tuple[Band, ...] = tuple(
            replace(band, common_name=facts.colour or band.common_name)
            for band, facts in zip(named, self.facts, strict=True)
        )
        scales, offsets = zip(*(f.units(inputs.stored_units) for f in self.facts), strict=True)
        return Storage(
            bands,
            tuple(facts.integers for facts in self.facts),
            tuple(facts.nodata for facts in self.facts) if nodata is None else nodata,
            scales if scale is None else scale,
            offsets if offset is None else offset,
        )

    def apply(self, prediction: Prediction) -> xr.DataArray:
        if self.dimension is not None:
            first = self.arrays[0].transpose(self.dimension, ...)
            return self._wrapped(prediction.of_stack(first.data), first, prediction)
        used = prediction.used(self.arrays)
        if len({array.dims for array in used}) > 1:
            # Such as elevation beside a time series.
            order = max(used, key=lambda array: array.ndim).dims
            used = [array.transpose(*order, ...) for array in xr.broadcast(*used)]
        values = prediction.of_planes(*(array.data for array in used))
        return self._wrapped(values, used[0], prediction)

    def _wrapped(self, values: Any, like: xr.DataArray, prediction: Prediction) -> xr.DataArray:
        dims = [dimension for dimension in like.dims if dimension != self.dimension]
        coords: dict[Hashable, Any] = {
            name: coordinate.variable
            for name, coordinate in like.coords.items()
            if self.dimension not in coordinate.dims and name != "raster:bands"
        }
        known = self.source.attrs | like.attrs
        attrs = {name: known[name] for name in _GRID_ATTRIBUTES if name in known}
        # rioxarray and netCDF read the first; odc-geo reads the second.
        attrs["_FillValue"] = attrs["nodata"] = prediction.dtype.type(prediction.fill)
        if prediction.class_axis:
            classes = prediction.spec.classes
            dims.insert(0, "class_name")
            coords["class_name"] = ("class_name", [each.name for each in classes])
            coords["class_id"] = ("class_name", [each.id for each in classes])
        else:
            outcomes = prediction.spec.outcomes
            attrs["flag_values"] = [each.id for each in outcomes]
            attrs["flag_meanings"] = " ".join("_".join(each.name.split()) for each in outcomes)
        result = xr.DataArray(values, coords, dims, prediction.output, attrs)
        if "grid_mapping" in like.encoding:
            result.encoding["grid_mapping"] = like.encoding["grid_mapping"]
        return result


def _variables(dataset: xr.Dataset) -> tuple[xr.DataArray, ...]:
    """The variables that can be bands, unlike a CRS or the bounds of a coordinate."""
    arrays = [array for array in dataset.data_vars.values() if array.dtype.kind in "iuf"]
    plane = set(max(arrays, key=lambda array: array.size).dims[-2:]) if arrays else set()
    if not plane:
        raise InputError("The Dataset has no variable with pixels. Give one variable per band.")
    return tuple(array for array in arrays if plane <= set(array.dims))


def _band_dimension(array: xr.DataArray, inputs: Inputs) -> Hashable | None:
    """The dimension named for bands or else the first, unless the array is a model's one band."""
    named = [name for name in array.dims if str(name).lower() in _BAND_DIMENSIONS]
    if named:
        return named[0]
    is_one_band = len(inputs.bands) == 1 or not array.dims or array.dims[0] in _OTHER_DIMENSIONS
    return None if is_one_band else array.dims[0]


def _facts(array: xr.DataArray, dimension: Hashable | None) -> tuple[_Facts, ...]:
    count = 1 if dimension is None else array.sizes[dimension]
    labels = _coordinate(array, dimension, dimension, count)

    def setting(source: Mapping[Any, Any], *keys: str) -> list[Any]:
        return _per_band(next((source[key] for key in keys if key in source), None), labels)

    def units(source: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
        scales = setting(source, "scale_factor", "scales")
        return list(zip(scales, setting(source, "add_offset", "offsets"), strict=True))

    columns = zip(
        _names(array, dimension, labels),
        _coordinate(array, "common_name", dimension, count),
        setting(array.attrs, "_FillValue", "nodata", "missing_value", "fill_value", "nodatavals"),
        units(array.attrs),
        units(array.encoding),
        _coordinate(array, "raster:bands", dimension, count),
        strict=True,
    )
    if array.dtype.kind not in "iuf":
        raise InputError(f"Pixels must be real numbers, not {array.dtype.name}.")
    integers = array.dtype.kind != "f"
    return tuple(
        _with_stac(_Facts(name, colour, integers, nodata, pending, applied), stac)
        for name, colour, nodata, pending, applied, stac in columns
    )


def _with_stac(facts: _Facts, stac: Any) -> _Facts:
    """stackstac keeps each asset's metadata, and rescales unless it was asked for integers."""
    if not isinstance(stac, Mapping):
        return facts
    units = stac.get("scale"), stac.get("offset")
    if not facts.integers:
        return replace(facts, applied=units)
    nodata = stac.get("nodata") if facts.nodata is None else facts.nodata
    return replace(facts, pending=units, nodata=None if isinstance(nodata, str) else nodata)


def _coordinate(array: xr.DataArray, name: Any, dimension: Any, count: int) -> list[Any]:
    """A coordinate's value for each band, or None where it differs between dates."""
    if name is None or name not in array.coords or not array.coords[name].size:
        return [None] * count
    coordinate = array.coords[name].variable
    if dimension in coordinate.dims:
        rows = coordinate.transpose(dimension, ...).values.reshape(count, -1).tolist()
    else:
        rows = [coordinate.values.ravel().tolist()] * count
    return [row[0] if len(row) == 1 or row.count(row[0]) == len(row) else None for row in rows]


def _names(array: xr.DataArray, dimension: Hashable | None, labels: Sequence[Any]) -> list[Any]:
    if all(isinstance(label, str) for label in labels):
        return list(labels)
    if dimension is None and isinstance(array.name, str) and not is_generic(array.name):
        return [array.name]
    described = array.attrs.get("long_name")
    if isinstance(described, str) and len(labels) > 1:
        return [None] * len(labels)  # concatenation keeps only the first band's
    try:
        return [name if isinstance(name, str) else None for name in _per_band(described, labels)]
    except InputError:
        return [None] * len(labels)


def _per_band(setting: Any, labels: Sequence[Any]) -> list[Any]:
    """rioxarray's lists describe the whole file, even after a selection: go by band number."""
    values = hashable(setting)
    if not isinstance(values, tuple):
        return [values] * len(labels)
    numbers = set(range(1, len(values) + 1))
    if numbers.issuperset(labels) and len(set(labels)) == len(labels):
        return [values[int(label) - 1] for label in labels]
    if len(values) != len(labels):
        raise InputError(
            f"The array has {len(labels)} bands, but an attribute lists {len(values)} values: "
            f"{values}. Correct or drop that attribute."
        )
    return list(values)
