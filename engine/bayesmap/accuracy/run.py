"""`assess`: a map's or a model's accuracy against reference data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from bayesmap.accuracy.assessment import Assessment
from bayesmap.accuracy.confusion import Comparer, Comparison, count_pairs
from bayesmap.accuracy.estimators import Weighting
from bayesmap.accuracy.pairing import Pairing
from bayesmap.accuracy.points import Design, without_design
from bayesmap.accuracy.strata import find_strata
from bayesmap.errors import InputError
from bayesmap.inspection.error_rates import kernel_rule
from bayesmap.keywords import AssessKeywords, Numbers, takes_options
from bayesmap.labels.areas import Shapes, as_table, is_tabular, open_areas, read_labels
from bayesmap.labels.class_column import negative_note
from bayesmap.labels.marks import row_marks, trained_share
from bayesmap.labels.raster import LabelRaster
from bayesmap.labels.samples import SampleTable, read_samples
from bayesmap.labels.source import Areas
from bayesmap.legend import colored
from bayesmap.maps.overview import Overview, Subsampler
from bayesmap.maps.read import ClassMap, open_class_map
from bayesmap.model.file.config import ConfigSource
from bayesmap.model.load import as_model
from bayesmap.model.model import Model
from bayesmap.options import AssessOptions, ReportOptions, RunOptions, SceneOptions
from bayesmap.report.page import Page
from bayesmap.scenes.arrays import in_image_order
from bayesmap.scenes.scene import SceneSource
from bayesmap.scenes.sources import is_array
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.location import PathLike
from bayesmap.vectors.features import Vectors
from bayesmap.vectors.table import Table


@takes_options(AssessOptions, ReportOptions, RunOptions)
@protects_inputs
def assess(
    map: SceneSource | None = None,
    reference: Any = None,
    *,
    model: Model | PathLike | None = None,
    config: ConfigSource | None = None,
    scale: Numbers | None = None,
    offset: Numbers | None = None,
    **keywords: Unpack[AssessKeywords],
) -> Assessment:
    """Compare a map with labelled points, polygons or a raster, or a model with a CSV of samples.

    The map may be a file, an open dataset or an array. Points from `sample`, or `stratified=True`,
    give area-weighted figures with intervals. Beside a map, `model` only adds its pictures to the
    `html` report. `config` is laid over the model. `scale` and `offset` are the CSV's units.
    """
    options = AssessOptions.from_keywords({**keywords, "reference": reference})
    units, run = (
        SceneOptions.from_keywords({"scale": scale, "offset": offset}),
        RunOptions.from_keywords(keywords),
    )
    page = Page.reserve(ReportOptions.from_keywords(keywords))
    _check_request(map is not None, model is not None, bool(page), options)
    if map is not None and (units.given() or config):
        raise InputError(
            "--config, --scale and --offset go with --model and a CSV, not with a map."
        )
    loaded = None if model is None else as_model(model, config)
    if map is not None:
        result, overview = _assess_map(map, options, run, wants_picture=bool(page))
    elif loaded:
        result, overview = _assess_model(loaded, options, units), None
    if page:
        from bayesmap.accuracy.report import assessment_page
        from bayesmap.inspection.plots import model_sections

        names = page.name_of(model if map is None else map), page.name_of(reference)
        pictures = model_sections(loaded.spec, kernel_rule) if loaded else []
        labels = overview.labels if overview else None
        page.publish(assessment_page(result, *names, page.notes(result.notes), labels, pictures))
    return result


def _check_request(has_map: bool, has_model: bool, has_page: bool, options: AssessOptions) -> None:
    if not (has_map or has_model):
        raise InputError("Give a map to assess, or a model with --model.")
    if options.reference is None:
        raise InputError("Give the reference data with --reference.")
    if has_map and has_model and not has_page:
        raise InputError(
            "Give a map or --model. Beside a map, a model only adds its pictures to --html."
        )
    if not (has_map or is_tabular(options.reference)):
        raise InputError(
            "A model is assessed on a CSV of samples. For other reference data, classify the scene "
            "and assess the map."
        )
    if options.stratified and not has_map:
        raise InputError("--stratified needs a map, whose classes' areas are the weights.")


def _assess_model(model: Model, options: AssessOptions, units: SceneOptions) -> Assessment:
    spec = model.spec
    table = as_table(options.reference)
    samples = _samples_for(model, table, options)
    is_scaled = not spec.inputs.stored_units and any(band.is_scaled for band in model.bands)
    if is_scaled and not units.given() and not (samples.pixels % 1).any():
        raise InputError(
            f"The model is in scaled units, but {table.name} holds only whole numbers. "
            "Give their --scale and --offset; --scale 1 takes them as they are."
        )
    given = {key: each[0] if len(each) == 1 else each for key, each in units.given().items()}
    decided = model.predict(samples.pixels, **given)
    cells = count_pairs(decided.astype(np.int64), samples.codes)
    labels = dict(enumerate(samples.classes))
    pairing = Pairing.of(colored(spec.outcomes), labels, spec.legend.not_classes, options.pair_by)
    matrix = pairing.matrix(cells)
    notes = (*model.notes, *samples.notes, *pairing.check(matrix, options.pair_by))
    share = trained_share(row_marks(table), spec.trained_on) if spec.trained_on else None
    return Assessment.of(pairing.pairs, matrix, notes).with_training_share(share)


def _samples_for(model: Model, table: Table, options: AssessOptions) -> SampleTable:
    """The table's columns for the bands that the model uses: by name, or else as a scene's are."""
    names = [band.name and table.find(band.name) for band in model.bands]
    named = [str(name) for name in names] if all(names) else None
    samples = read_samples(
        table, options.field, named, options.label_nodata, model.spec.inputs.decodes
    )
    if named:
        return samples
    remedy = f"Give {table.name} a column for each of its bands."
    rows = model.spec.inputs.match(samples.bands, remedy)
    return replace(samples, pixels=samples.pixels[list(rows)])


def _assess_map(
    source: SceneSource, options: AssessOptions, run: RunOptions, wants_picture: bool
) -> tuple[Assessment, Overview | None]:
    with open_class_map(source) as classes:
        if is_tabular(options.reference):
            options = replace(options, reference=as_table(options.reference))
        reference, design = _open_reference(options, source, classes)
        whole_map = bool(design or options.stratified or wants_picture)
        subsampler = Subsampler.for_scene(classes.scene) if wants_picture else None
        with reference:
            found = Comparer(classes, reference, whole_map, bool(design), subsampler).run(run)
            share = _training_share(classes, reference, options.reference)
    if not found.cells:
        if found.zeros and not found.on_nodata:
            raise InputError(
                f"{reference.name} holds no class on {classes.name}, but only 0, which was taken "
                "as unlabelled. If it is a class, give --label-nodata none."
            )
        raise InputError(
            f"No label of {reference.name} falls on a valid pixel of {classes.name}: "
            f"{'they are over nodata' if found.on_nodata else 'they do not overlap'}. "
            "Check that both cover the same ground, and their CRS."
        )
    _check_hidden_class(classes, reference, found, options)
    outcomes = classes.outcomes({value for value, _ in found.cells} | set(found.census.pixels))
    codes = sorted({code for _, code in found.cells} | set(range(len(reference.classes))))
    labels = {code: reference.label(code) for code in codes}
    pairing = Pairing.of(outcomes, labels, classes.not_classes, options.pair_by)
    matrix, notes = pairing.matrix(found.cells), list(_skip_notes(reference, found))
    notes += pairing.check(matrix, options.pair_by)
    if isinstance(reference, LabelRaster):
        reference.check_background([c for c in codes if not pairing.is_mapped(c)])

    mapped, weighting = np.zeros(len(matrix)), None
    for value, area in found.census.areas.items():
        mapped[pairing.rows[value]] = area
    strata = find_strata(design, found.points, found.census, outcomes) if design else None
    if strata and isinstance(reference, Shapes):
        weighting = Weighting.by_design(
            strata, reference.codes, found.points, pairing, mapped.sum()
        )
    elif options.stratified:
        weighting = Weighting.by_map_classes(matrix, mapped, pairing)
        if not reference.only_points:
            notes.append("The intervals hold only if each reference pixel was drawn on its own.")
    elif design:
        notes.append("The points' stratum or weight gives no areas on this map: counts are raw.")
    result = Assessment.of(pairing.pairs, matrix, notes).with_training_share(share)
    if whole_map:
        result = result.with_areas(mapped, weighting, in_hectares=classes.ground is not None)
    return result, Overview.from_pieces(found.pieces) if subsampler else None


def _check_hidden_class(
    classes: ClassMap, reference: Areas, found: Comparison, options: AssessOptions
) -> None:
    """Refuse a mask whose nodata may be its other class: that would hide errors of one kind."""
    values, codes = map(set, zip(*found.cells, strict=True))
    is_mask = len(values) == 1 and len(classes.legend) < 2 and classes.nodata == 0
    if is_mask and found.on_nodata and options.label_nodata != 0:
        raise InputError(
            f"{classes.name} has only class {min(values)} under the reference, and tags 0 as "
            "nodata. If 0 is its other class, remove the tag (rio edit-info --unset-nodata). If "
            "not, give --label-nodata 0.",
            ("label_nodata",),
        )
    is_raster = isinstance(reference, LabelRaster) and not reference.classes
    if is_raster and len(codes) == 1 and options.label_nodata is None:
        raise InputError(
            f"{reference.name} has only class {min(codes)} on the map, so what is wrongly mapped "
            "as that class would not count. If 0 is its other class, give --label-nodata none; if "
            "another nodata value is, remove that tag. To assess the one class alone, give "
            "--label-nodata with the value that means unlabelled.",
            ("label_nodata",),
        )


def _training_share(classes: ClassMap, reference: Areas, source: Any) -> float | None:
    """A table of points may have been trained on for its places, or for its columns of bands."""
    if not classes.trained_on:
        return None
    marks = [reference.marks(), *([row_marks(source)] if isinstance(source, Table) else [])]
    return max(trained_share(each, classes.trained_on) for each in marks)


def _open_reference(
    options: AssessOptions, map: Any, classes: ClassMap
) -> tuple[Areas, Design | None]:
    labels, design = (read_labels(options.reference, options.field), None)
    if isinstance(labels, Vectors):
        if design := Design.from_points(labels, options.field):
            labels = replace(labels, table=without_design(labels.table, options.field))
    elif is_array(labels):
        labels = in_image_order(labels, map)
    reference = open_areas(
        labels,
        classes.scene.grid,
        options.field,
        options.label_nodata,
        map_has_zero=classes.has_zero,
        each_point=True,
        subject="map",
    )
    return reference, design


def _skip_notes(reference: Areas, found: Comparison) -> Iterator[str]:
    yield from reference.notes
    yield from found.census.notes()
    if found.negative:
        yield negative_note(found.negative, "pixel", reference.name)
    if isinstance(reference, LabelRaster) and reference.zero_is_guessed:
        if found.zeros:
            yield f"Took 0 in {reference.name} as unlabelled, since the map has no class 0."
        elif any(code == 0 for _, code in found.cells):
            yield f"Took 0 in {reference.name} as a class, as in the map; see --label-nodata."
    unit = "point" if reference.only_points else "pixel"
    if found.on_nodata:
        yield f"Skipped {found.on_nodata:,} reference {unit}(s) where the map has nodata."
    if found.overlapping:
        yield f"Skipped {found.overlapping:,} pixel(s) that the reference gives two classes."
