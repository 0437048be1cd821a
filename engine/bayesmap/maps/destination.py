"""The files that one map is made of."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.legend import Legend
from bayesmap.maps.creation_options import (
    check_creation_options,
    for_layers,
    parse_creation_options,
)
from bayesmap.maps.geotiff import CreationOptions, GeoTiffWriter, Profile, is_bayesmap_raster
from bayesmap.maps.legend import layer_path, map_profile, write_class_names
from bayesmap.options import OutputOptions
from bayesmap.storage.gdal import is_readable
from bayesmap.storage.inputs import has_array_inputs
from bayesmap.storage.location import Location, PathLike
from bayesmap.storage.publish import Publication, check_destination, check_ending

LABELS = "labels"
_FLOAT = np.dtype(np.float32)


def output_paths(
    path: PathLike | None, layers: tuple[str, ...], preview: PathLike | None
) -> list[PathLike]:
    """The map, its layers and the preview; not the sidecars."""
    if path is not None:
        check_ending(path, "map", ("output",))
    if preview is not None:
        check_ending(preview, "preview", ("preview",))
    rasters = [] if path is None else [path, *(layer_path(path, name) for name in layers)]
    return rasters if preview is None else [*rasters, preview]


def check_outputs(path: PathLike | None, layers: tuple[str, ...], options: OutputOptions) -> None:
    """Refuse what can be refused before there is a model."""
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"The output cannot be {path!r}. Give a file name, such as map.tif.")
        check_destination(path, options.overwrite, "map")
    for each in output_paths(path, layers, options.preview):
        check_destination(each, options.overwrite)
    for raster in map(Path, output_paths(path, layers, None) if has_array_inputs() else ()):
        if (
            raster.exists()
            and not is_bayesmap_raster(raster)
            and is_readable(Location(str(raster)))
        ):
            raise InputError(
                f"{raster} is a raster that bayesmap did not write, and an array that was given "
                "may come from it. Give the output another name, or remove that file first."
            )


@dataclass(frozen=True)
class Destination:
    """Where a map, its layers and its preview go, and their metadata. `path` may be None."""

    path: PathLike | None
    legend: Legend
    options: OutputOptions = field(default_factory=OutputOptions)
    tags: Mapping[str, str] = field(default_factory=dict)
    layers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of each layer's bands."""

    @property
    def bytes_per_pixel(self) -> int:
        bands = sum(map(len, self.layers.values()))
        return np.dtype(self.legend.dtype).itemsize + _FLOAT.itemsize * bands

    @property
    def _creation(self) -> CreationOptions:
        return parse_creation_options(self.options.cog, self.options.co)

    def check(self) -> None:
        """Refuse an existing file or a bad creation option, before any long work."""
        check_outputs(self.path, tuple(self.layers), self.options)
        values = (self.legend.nodata, *(each.id for each in self.legend.outcomes))
        check_creation_options(self._creation, np.dtype(self.legend.dtype), values)
        if self.layers:
            check_creation_options(for_layers(self._creation), _FLOAT, (0.1, 1 / 3, 1e6))

    def open_writers(
        self,
        files: contextlib.ExitStack,
        publication: Publication,
        grid: Grid,
        window_rows: int,
        threads: int,
    ) -> dict[str, GeoTiffWriter]:
        """Writers for `LABELS` and each layer. Closing `files` completes their drafts."""
        if self.path is None:
            return {}

        def start(draft: Path, profile: Profile, creation: CreationOptions) -> GeoTiffWriter:
            return files.enter_context(GeoTiffWriter(draft, grid, profile, creation, window_rows))

        creation, draft = replace(self._creation, threads=threads), publication.draft(self.path)
        # Last, because GDAL replaces the sidecar when it closes the map.
        files.push(lambda failed, *_: None if failed else write_class_names(draft, self.legend))
        writers = {LABELS: start(draft, map_profile(self.legend, self.tags), creation)}
        for name, bands in self.layers.items():
            profile = Profile(_FLOAT, math.nan, bands, self.tags)
            layer_draft = publication.draft(layer_path(self.path, name))
            writers[name] = start(layer_draft, profile, for_layers(creation))
        return writers
