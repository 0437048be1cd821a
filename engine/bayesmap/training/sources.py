"""From the arguments of `train` to open sources of labelled pixels, all on the same bands."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from bayesmap.bands import Inputs
from bayesmap.errors import InputError
from bayesmap.labels.areas import Shapes, open_areas
from bayesmap.labels.class_column import Label, label_rows
from bayesmap.labels.samples import band_columns
from bayesmap.model.file.config import Config
from bayesmap.options import SceneOptions, TrainingOptions
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.stack import Scene
from bayesmap.theory.spec import check_size
from bayesmap.training.scenes import LabelledScene
from bayesmap.training.tables import Rows, array_rows, as_samples_of, table_rows, with_options
from bayesmap.types import is_instance
from bayesmap.vectors.read import coordinate_columns, points_of
from bayesmap.vectors.table import Table, is_table, read_table

TrainingSource = LabelledScene | Rows


def pair_up(scene: Any, scenes: Any, training: Any) -> list[tuple[Any, Any]]:
    """Each scene with its labels. A plain list of files with one set of labels is one scene."""
    has_several_labels = _lists_label_sets(training, scene)
    if scenes is not None and scene is not None:
        raise InputError("Give either scene or scenes, not both.", ("scenes",))
    if scenes is None and _is_list(scene):
        is_nested = _is_on_disk(scene) and any(map(_is_list, scene))
        scenes = scene if is_nested or (has_several_labels and len(training) > 1) else None
    if scenes is None:
        return [(scene, each) for each in (training if has_several_labels else [training])]
    if not _is_list(scenes):
        raise InputError("scenes must be a list of one or more scenes.", ("scenes",))
    labels = training if has_several_labels else [training]
    if len(labels) not in (1, len(scenes)):
        raise InputError(
            f"There are {len(scenes)} scenes but {len(labels)} sets of labels. Give one set for "
            "all, or one for each.",
            ("training",),
        )
    return list(zip(scenes, list(labels) * len(scenes), strict=False))


def open_sources(
    pairs: Sequence[tuple[Any, Any]],
    options: SceneOptions,
    training: TrainingOptions,
    config: Config | None,
    stack: ExitStack,
) -> list[TrainingSource]:
    """The first source decides the bands, and those of the others are matched to them."""
    sources: list[TrainingSource] = []
    for at, (scene, labels) in enumerate(pairs):
        inputs = sources[0].inputs if sources else None
        boxes = config if at == 0 and config and any(e.boxes for e in config.classes) else None
        if labels is None and not boxes:
            raise InputError(
                "There is nothing to train on. Give --training, or a --config whose classes "
                "have boxes.",
                ("training",),
            )
        table = _as_table(labels)
        if _is_on_disk(scene):
            opened = stack.enter_context(open_scene(scene, options, inputs))
            found = list(_on_scene(opened, table or labels, training.field, boxes, stack))
        elif boxes:
            raise InputError("The config's boxes need a scene on disk. Give the scene's file.")
        else:
            rows = with_options(_in_memory(scene, table or labels, training.field), options)
            found = [_matched(rows, inputs) if inputs else rows]
        sources += [each.numbered(len(sources) + step) for step, each in enumerate(found)]
    return sources


def _on_scene(
    scene: Scene, labels: Any, field: str | None, boxes: Config | None, stack: ExitStack
) -> Iterator[TrainingSource]:
    check_size(1, 1, 0, len(scene.bands))
    if isinstance(labels, Table) and not _holds_points(labels, field, len(scene.bands)):
        rows = as_samples_of(table_rows(labels, field), Inputs(scene.all_bands, scene.positions))
        yield replace(rows, nodata=scene.nodata)
    elif labels is not None:
        labels = points_of(labels) if isinstance(labels, Table) else labels
        yield LabelledScene(scene, stack.enter_context(open_areas(labels, scene.grid, field)))
    if boxes:
        yield LabelledScene(scene, _boxes(boxes, scene))


def _holds_points(table: Table, field: str | None, bands: int) -> bool:
    """A table with coordinates is read off the scene, unless it has the band values too."""
    if not (coordinates := coordinate_columns(table)):
        return False
    columns = band_columns(table, (*label_rows(table, field).fields, *coordinates[:2]))
    return len(columns) != bands


def _boxes(config: Config, scene: Scene) -> Shapes:
    height, width = scene.grid.shape
    boxes = []
    for at, entry in enumerate(config.classes):
        for position, box in enumerate(entry.boxes):
            if scene.grid.whole is None and (box[0] >= width or box[1] >= height):
                with config.located():
                    raise InputError(
                        f"The box {list(box)} is outside the scene, which has {width} columns and "
                        f"{height} rows. A box is [column, row, width, height].",
                        ("classes", at, "boxes", position),
                    )
            boxes.append((Label(entry.id, entry.name), box))
    return Shapes.from_boxes("the config's boxes", boxes, scene.grid)


def _in_memory(pixels: Any, labels: Any, field: str | None) -> Rows:
    if pixels is None and isinstance(labels, Table):
        return table_rows(labels, field)
    if pixels is None:
        raise InputError("These labels need the scene that they lie on. Give the scene too.")
    are_areas = _is_path(labels) or isinstance(labels, Table) or hasattr(labels, "geometry")
    if is_instance(pixels, "xarray", "DataArray", "Dataset"):
        from bayesmap.training.xarray import xarray_rows

        labels = points_of(labels) if isinstance(labels, Table) else labels
        return xarray_rows(pixels, labels, field, are_areas)
    if are_areas:
        raise InputError(
            "Pixels in a plain array need labels in an array of the same shape. For labels in a "
            "file or a GeoDataFrame, give the scene's file or an xarray object."
        )
    return array_rows(pixels, labels)


def _matched(rows: Rows, inputs: Inputs) -> Rows:
    positions = inputs.match(rows.inputs.used_bands)
    used = tuple(rows.inputs.used[at] for at in positions)
    return rows.narrowed(positions, replace(rows.inputs, used=used))


def _as_table(labels: Any) -> Table | None:
    if is_instance(labels, "pandas", "DataFrame") and not hasattr(labels, "crs"):
        return Table.from_attributes("the DataFrame", labels.items())
    return read_table(labels) if is_table(labels) else None


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0


def _is_on_disk(scene: Any) -> bool:
    return _is_path(scene) or (_is_list(scene) and all(map(_is_on_disk, scene)))


def _lists_label_sets(training: Any, scene: Any) -> bool:
    """Whether the items of a list are whole sets of labels, and not the classes of samples."""
    if not _is_list(training) or hasattr(scene, "ndim"):
        return False
    return (
        scene is None
        or _is_on_disk(scene)
        or all(hasattr(each, "__len__") and not _is_path(each) for each in training)
    )
