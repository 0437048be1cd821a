"""From the arguments of `train` to open sources of labelled pixels, all on the same bands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from bayesmap.bands import Inputs
from bayesmap.errors import InputError
from bayesmap.labels.areas import Shapes, as_table, has_features, is_tabular, open_areas
from bayesmap.labels.class_column import Label
from bayesmap.labels.samples import columns_named_as
from bayesmap.model.file.config import Config
from bayesmap.options import SceneOptions, TrainingOptions
from bayesmap.scenes.arrays import in_image_order
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.pixelwise import as_array
from bayesmap.scenes.sources import is_array
from bayesmap.scenes.stack import Stack
from bayesmap.storage.location import is_path
from bayesmap.theory.spec import check_size
from bayesmap.training.scenes import LabelledScene
from bayesmap.training.tables import Rows, array_rows, as_samples_of, table_rows, with_options
from bayesmap.types import is_xarray
from bayesmap.vectors.geometry_columns import table_features
from bayesmap.vectors.table import Table

TrainingSource = LabelledScene | Rows


def pair_up(scene: Any, scenes: Any, training: Any) -> list[tuple[Any, Any]]:
    """Each scene with each of its sets of labels.

    A plain list of files is one scene, unless `training` lists a set of labels for each file.
    """
    has_several_labels = _lists_label_sets(training, scene)
    if scenes is not None and scene is not None:
        raise InputError("Give either scene or scenes, not both.", ("scenes",))
    if scenes is None and _is_list(scene):
        is_nested = _names_files(scene) and any(map(_is_list, scene))
        scenes = (
            scene if is_nested or (has_several_labels and len(training) == len(scene) > 1) else None
        )
    labels = training if has_several_labels else [training]
    if scenes is None:
        return [(scene, each) for own in labels for each in _label_sets(own, scene)]
    if not _is_list(scenes):
        raise InputError("scenes must be a list of one or more scenes.", ("scenes",))
    if len(scenes) == 1:
        return [(scenes[0], each) for own in labels for each in _label_sets(own, scenes[0])]
    if len(labels) not in (1, len(scenes)):
        raise InputError(
            f"There are {len(scenes)} scenes but {len(labels)} sets of labels. Give one set for "
            "all, or one for each. A list within the list is several sets for its scene.",
            ("training",),
        )
    pairs = zip(scenes, list(labels) * len(scenes), strict=False)
    return [(scene, each) for scene, own in pairs for each in _label_sets(own, scene)]


def _label_sets(labels: Any, scene: Any) -> Sequence[Any]:
    return labels if _lists_label_sets(labels, scene) and _are_sets(labels) else [labels]


def _are_sets(labels: Sequence[Any]) -> bool:
    """Whether no item could be a row of an image of ids."""
    return all(
        is_path(each) or has_features(each) or getattr(each, "ndim", 0) > 1 for each in labels
    )


def open_sources(
    pairs: Sequence[tuple[Any, Any]],
    options: SceneOptions,
    how: TrainingOptions,
    config: Config | None,
    stack: ExitStack,
) -> list[TrainingSource]:
    """The first source decides the bands, and those of the others are matched to them."""
    sources: list[TrainingSource] = []
    opened: dict[tuple[int, bool], Stack] = {}
    for at, (scene, labels) in enumerate(pairs):
        inputs = sources[0].inputs if sources else None
        boxes = config if at == 0 and config and any(e.boxes for e in config.classes) else None
        if labels is None and not boxes:
            raise InputError(
                "There is nothing to train on. Give --training, or a --config whose classes "
                "have boxes.",
                ("training",),
            )
        labels = as_table(labels) if is_tabular(labels) else labels
        axes = _axes(labels)
        found: list[TrainingSource]
        if scene is None or (axes == 1 and is_array(scene)):
            rows = with_options(_samples(scene, labels, how, bool(boxes)), options)
            found = [_matched(rows, inputs) if inputs else rows]
        else:
            if (key := (id(scene), axes > 2)) not in opened:
                opened[key] = stack.enter_context(
                    open_scene(scene, options, inputs, flatten=key[1])
                )
            labels = in_image_order(labels, scene) if axes else labels
            found = list(_on_scene(opened[key], labels, how, boxes, stack))
        sources += [each.numbered(len(sources) + step) for step, each in enumerate(found)]
    return sources


def _axes(labels: Any) -> int:
    """Of labels that are an array; otherwise 0."""
    if isinstance(labels, list | tuple):  # `pair_up` has taken any list of files apart
        return as_array(labels).ndim
    if labels is None or has_features(labels) or not is_array(labels):
        return 0
    return len(labels.dims) if is_xarray(labels) else as_array(labels).ndim


def _samples(pixels: Any, labels: Any, how: TrainingOptions, has_boxes: bool) -> Rows:
    """Labelled pixels that lie on no grid."""
    if has_boxes:
        raise InputError("The config's boxes need the scene that they lie on. Give the scene too.")
    if pixels is not None:
        return array_rows(pixels, labels, how.label_nodata)
    if not isinstance(labels, Table):
        raise InputError("These labels need the scene that they lie on. Give the scene too.")
    return table_rows(labels, how)


def _on_scene(
    scene: Stack, labels: Any, how: TrainingOptions, boxes: Config | None, stack: ExitStack
) -> Iterator[TrainingSource]:
    check_size(1, 1, 0, len(scene.bands))
    columns = None
    if isinstance(labels, Table):
        # Rows that have a place are read off the scene, unless they bring its bands' values.
        columns = columns_named_as(scene.bands, labels, how.field)
        labels = labels if columns else table_features(labels) or labels
    if isinstance(labels, Table):
        rows = as_samples_of(table_rows(labels, how, columns), scene.inputs)
        yield replace(rows, nodata=scene.nodata)
    elif labels is not None:
        areas = open_areas(labels, scene.grid, how.field, how.label_nodata)
        yield LabelledScene(scene, stack.enter_context(areas))
    if boxes:
        yield LabelledScene(scene, _boxes(boxes, scene))


def _boxes(config: Config, scene: Stack) -> Shapes:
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


def _matched(rows: Rows, inputs: Inputs) -> Rows:
    positions = inputs.match(rows.inputs.used_bands)
    used = tuple(rows.inputs.used[at] for at in positions)
    return rows.narrowed(positions, replace(rows.inputs, used=used))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0


def _lists_label_sets(training: Any, scene: Any) -> bool:
    """Whether the items of a list are whole sets of labels, and not the classes of samples."""
    if not _is_list(training):
        return False
    if hasattr(scene, "ndim") or is_xarray(scene):
        is_image = scene.ndim > 2 if hasattr(scene, "ndim") else len(scene.dims) > 1
        return is_image and _are_sets(training)
    return (
        scene is None
        or _names_files(scene)
        or all(hasattr(each, "__len__") and not is_path(each) for each in training)
    )


def _names_files(scene: Any) -> bool:
    return all(map(_names_files, scene)) if _is_list(scene) else not is_array(scene)
