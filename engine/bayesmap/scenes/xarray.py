"""Bands, units and nodata of xarray objects that rioxarray, odc-stac and stackstac make."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesmap.bands import Band, name_bands
from bayesmap.errors import InputError
from bayesmap.legend import Legend
from bayesmap.names import listing
from bayesmap.scenes.pixelwise import PixelFunction, as_tuple
from bayesmap.sensors import is_generic
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location, is_path

if TYPE_CHECKING:
    from bayesmap.grid import Grid

_BAND_DIMENSIONS = ("band", "bands", "variable", "channel", "wavelength", "class_name")
_OTHER_DIMENSIONS = ("time", "y", "x", "lat", "lon", "latitude", "longitude", "northing", "easting")
_GRID_ATTRIBUTES = ("crs", "transform", "resolution", "grid_mapping", "spec", "AREA_OR_POINT")
_NODATA_ATTRIBUTES = ("_FillValue", "nodata", "missing_value", "fill_value", "nodatavals")
_LAZY_CHUNK = 1024


@dataclass(frozen=True)
class _BandMetadata:
    name: str | None
    colour: str | None
    is_integer: bool
    is_int8: bool
    """As stored, even if xarray has since made it a float to mask its nodata."""
    nodata: Any
    masked: Any
    """The stored value that xarray has replaced with NaN."""
    pending: tuple[Any, Any]
    """The scale and offset that would give physical values."""
    applied: tuple[Any, Any]
    """The scale and offset that xarray, or stackstac, has already applied."""

    def units(self, stored: bool) -> tuple[float, float]:
        """The scale and offset that lead to physical values, or back to the stored ones."""
        scale, offset = self.applied if stored else self.pending
        scale, offset = float(scale or 1), float(offset or 0)
        return (1 / scale, 0 - offset / scale) if stored else (scale, offset)


@dataclass(frozen=True)
class XarrayBands:
    """A DataArray with a band dimension, or a DataArray for each band."""

    source: xr.DataArray | xr.Dataset
    arrays: tuple[xr.DataArray, ...]
    dimension: Hashable | None
    bands: tuple[Band, ...]
    metadata: tuple[_BandMetadata, ...]

    @classmethod
    def of(
        cls, source: Any, is_one_band: bool | None = None, stored_units: bool = False
    ) -> XarrayBands:
        """Bands lie along the dimension that is named for them, or else along the first.

        `is_one_band` rules out the first. By default it holds below three dimensions.
        """
        if isinstance(source, list | tuple):
            arrays = _band_list(source)
            source = arrays[0]
        else:
            arrays = _variables(source) if isinstance(source, xr.Dataset) else (source,)
        for each in (source, *arrays):
            if is_path(file := each.encoding.get("source", "")) and file:
                record_input(Location.parse(file))
        dimension = _band_dimension(arrays[0], is_one_band) if len(arrays) == 1 else None
        metadata = tuple(each for array in arrays for each in _metadata(array, dimension))
        bands = tuple(
            Band(band.name, each.colour or band.common_name, *each.units(stored_units))
            for band, each in zip(name_bands([m.name for m in metadata]), metadata, strict=True)
        )
        return cls(source, arrays, dimension, bands, metadata)

    @property
    def nodata(self) -> tuple[Any, ...]:
        return tuple(each.nodata for each in self.metadata)

    @property
    def declared_nodata(self) -> tuple[Any, ...]:
        """As `nodata`, but also for bands that xarray has masked, as their files declared it."""

        def declared(each: _BandMetadata) -> Any:
            if each.nodata is not None or not isinstance(each.masked, int | float):
                return each.nodata
            return each.masked * (each.applied[0] or 1) + (each.applied[1] or 0)

        return tuple(map(declared, self.metadata))

    @property
    def is_rescaled(self) -> bool:
        """Whether a scale or an offset has been applied to the stored values."""
        return any(each.units(stored=True) != (1, 0) for each in self.metadata)

    @property
    def declares_units(self) -> bool:
        return self.is_rescaled or any(band.is_scaled for band in self.bands)

    @property
    def tags(self) -> dict[str, str]:
        return {str(k): v for k, v in self.arrays[0].attrs.items() if isinstance(v, str)}

    def aligned(self, positions: Sequence[int] | None = None) -> list[xr.DataArray]:
        """The array with its bands first; or these bands' arrays, all with the same dimensions."""
        if self.dimension is not None:
            return [self.arrays[0].transpose(self.dimension, ...)]
        arrays = [self.arrays[at] for at in positions or range(len(self.arrays))]
        if len({array.dims for array in arrays}) == 1:
            return arrays
        order = max(arrays, key=lambda array: array.ndim).dims  # elevation beside a time series
        return [array.transpose(*order, ...) for array in xr.broadcast(*arrays)]

    def images(self) -> Any:
        """The bands' data, with rows and columns last."""
        arrays = self.aligned()
        axes = _spatial_dimensions(arrays[0])
        arrays = [array.transpose(..., *axes) for array in arrays]
        # xarray would load the whole of a file that was opened without chunks.
        if any(array.chunks or not array.variable._in_memory for array in arrays):
            sizes = dict.fromkeys(arrays[0].dims[-2:], _LAZY_CHUNK)
            arrays = [array if array.chunks else array.chunk(sizes) for array in arrays]
        return [array.data for array in arrays] if self.dimension is None else arrays[0].data

    def grid(self) -> Grid | None:
        """None unless the object is one image with even coordinates."""
        return _grid(self.source, self.aligned()[0], self.dimension)

    def in_image_order(self, labels: Any) -> Any:
        """Labels, a mask or priors for these pixels, bands first and in the order of `images`."""
        like = self.aligned()[0]
        dims = [dimension for dimension in like.dims if dimension != self.dimension]
        axes = _spatial_dimensions(like)
        order = [*(dimension for dimension in dims if dimension not in axes), *axes]
        if not isinstance(labels, xr.DataArray):
            stack = labels[None] if getattr(labels, "ndim", None) == len(dims) else labels
            if getattr(stack, "ndim", None) != len(dims) + 1:
                return labels
            return stack.transpose([0, *(1 + dims.index(name) for name in order)])
        is_placed = self.grid() and _grid(labels, labels, _band_dimension(labels, True))
        if is_placed or not set(dims) <= set(labels.dims):
            return labels
        shared = [name for name in dims if name in labels.indexes and name in like.indexes]
        try:
            labels = labels.sel({name: like.indexes[name] for name in shared})
        except (KeyError, ValueError):
            raise InputError(
                f"The labels lack some of the pixels' coordinates in {listing(shared)}. "
                "Give both the same coordinates, as reindex_like does."
            ) from None
        spare = [name for name, size in labels.sizes.items() if size == 1 and name not in dims]
        labels = labels.squeeze(spare, drop=True).transpose(..., *order)
        return labels if labels.ndim > len(order) else labels.expand_dims("variable")

    def apply(self, function: PixelFunction, legend: Legend) -> xr.DataArray:
        """The function's result on the object's coordinates: ids, or a value for each class."""
        arrays = self.aligned(function.rows)
        like, data = arrays[0], [array.data for array in arrays]
        values = function.of_planes(*data) if self.dimension is None else function.of_stack(*data)
        dims = [dimension for dimension in like.dims if dimension != self.dimension]
        coords: dict[Hashable, Any] = {
            name: coordinate.variable
            for name, coordinate in like.coords.items()
            if self.dimension not in coordinate.dims and name != "raster:bands"
        }
        known = self.source.attrs | like.attrs
        attrs = {name: known[name] for name in _GRID_ATTRIBUTES if name in known}
        # rioxarray and netCDF read the first; odc-geo reads the second.
        attrs["_FillValue"] = attrs["nodata"] = function.dtype.type(function.fill)
        ids, names = zip(*((each.id, each.name) for each in legend.outcomes), strict=True)
        if function.class_axis:
            (count,), dims = function.class_axis, ["class_name", *dims]
            coords["class_name"] = ("class_name", list(names[:count]))
            coords["class_id"] = ("class_name", list(ids[:count]))
        else:
            meanings = " ".join("_".join(name.split()) for name in names)
            attrs |= {"flag_values": list(ids), "flag_meanings": meanings, **legend.tags}
        result = xr.DataArray(values, coords, dims, function.name, attrs)
        if "grid_mapping" in like.encoding:
            result.encoding["grid_mapping"] = like.encoding["grid_mapping"]
        return result


def _spatial_dimensions(array: xr.DataArray) -> tuple[Hashable, ...]:
    """The rows and the columns, by name or by CF attributes; or nothing."""

    def find(*marks: str) -> list[Hashable]:
        described = {
            name: [name, *map(array[name].attrs.get, ("axis", "standard_name"))]
            for name in array.dims
        }
        return [n for n, words in described.items() if {str(w).lower() for w in words} & {*marks}]

    rows = find("y", "lat", "latitude", "northing", "projection_y_coordinate")
    columns = find("x", "lon", "longitude", "easting", "projection_x_coordinate")
    return (*rows, *columns) if len(rows) == len(columns) == 1 else ()


def _grid(source: Any, image: xr.DataArray, band_dimension: Hashable | None) -> Grid | None:
    from bayesmap.scenes.coordinates import grid_of  # `predict` needs no grid, nor rasterio

    axes = _spatial_dimensions(image)
    others = (size for name, size in image.sizes.items() if name not in (*axes, band_dimension))
    return grid_of(source, image, axes) if axes and math.prod(others) == 1 else None


def _band_list(arrays: Sequence[Any]) -> tuple[xr.DataArray, ...]:
    """A list with a DataArray for each band, which must have the same coordinates."""
    with suppress(ValueError, TypeError, AttributeError):
        bands = [each.squeeze("band") if "band" in each.dims else each for each in arrays]
        return tuple(xr.align(*bands, join="exact", copy=False))
    raise InputError(
        "Each DataArray of a list must be one band, with the same coordinates as the others. "
        "For several scenes to train on, use scenes=."
    )


def _band_dimension(array: xr.DataArray, is_one_band: bool | None) -> Hashable | None:
    if named := [name for name in array.dims if str(name).lower() in _BAND_DIMENSIONS]:
        return named[0]
    if is_one_band is None:
        is_one_band = array.ndim < 3
    if is_one_band or not array.dims or str(array.dims[0]).lower() in _OTHER_DIMENSIONS:
        return None
    return array.dims[0]


def _metadata(array: xr.DataArray, dimension: Hashable | None) -> list[_BandMetadata]:
    if array.dtype.kind not in "biuf":
        raise InputError(f"Pixels must be real numbers, not {array.dtype.name}.")
    count = 1 if dimension is None else array.sizes[dimension]
    # Selecting one band leaves its label as a scalar coordinate.
    labels = _coordinate(array, dimension or "band", dimension, count)

    def setting(source: Mapping[Any, Any], *keys: str) -> list[Any]:
        return _per_band(next((source[key] for key in keys if key in source), None), labels)

    def units(source: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
        scales = setting(source, "scale_factor", "scales")
        return list(zip(scales, setting(source, "add_offset", "offsets"), strict=True))

    columns = zip(
        _names(array, dimension, labels),
        _coordinate(array, "common_name", dimension, count),
        [array.dtype.kind != "f"] * count,
        [array.dtype == "int8" or _is_masked_int8(array)] * count,
        setting(array.attrs, *_NODATA_ATTRIBUTES),
        setting(array.encoding, "_FillValue"),
        units(array.attrs),
        units(array.encoding),
        strict=True,
    )
    assets = _coordinate(array, "raster:bands", dimension, count)
    return [
        _with_stac(_BandMetadata(*row), stac) for row, stac in zip(columns, assets, strict=True)
    ]


def _is_masked_int8(array: xr.DataArray) -> bool:
    stored = array.encoding.get("rasterio_dtype", array.encoding.get("dtype"))
    return str(stored) == "int8" and set(np.ravel(array.encoding.get("scale_factor", 1))) == {1}


def _with_stac(band: _BandMetadata, stac: Any) -> _BandMetadata:
    """stackstac keeps each asset's metadata, and rescales unless it was asked for integers."""
    if not isinstance(stac, Mapping):
        return band
    units = stac.get("scale"), stac.get("offset")
    if not band.is_integer:
        return replace(band, applied=units)
    nodata = stac.get("nodata") if band.nodata is None else band.nodata
    return replace(band, pending=units, nodata=None if isinstance(nodata, str) else nodata)


def _variables(dataset: xr.Dataset) -> tuple[xr.DataArray, ...]:
    """The variables that can be bands, unlike a CRS or the bounds of a coordinate."""
    arrays = [array for array in dataset.data_vars.values() if array.dtype.kind in "iuf"]
    plane = set(max(arrays, key=lambda array: array.size).dims[-2:]) if arrays else set()
    if not plane:
        raise InputError("The Dataset has no variable with pixels. Give one variable per band.")
    return tuple(array for array in arrays if plane <= set(array.dims))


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
    """An attribute's value for each band. rioxarray lists all of a file's after a selection."""
    values = as_tuple(setting)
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
