"""From labelled pixels to a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from bayesmap.bands import Band, Inputs
from bayesmap.errors import InputError
from bayesmap.legend import Outcome
from bayesmap.options import TrainingOptions
from bayesmap.theory.decision import Decision
from bayesmap.theory.spec import Calibration, ModelSpec, Signature, check_size
from bayesmap.training.covariance import SAMPLES_PER_BAND, CovarianceSettings
from bayesmap.training.em import Mixtures
from bayesmap.training.recipes import (
    Recipe,
    first_unsound,
    fit_recipe,
    single_gaussians,
    split_classes,
)
from bayesmap.training.reduction import Reduction, check_features, reduction, redundant_bands
from bayesmap.training.statistics import Sample, TrainingSet, sample_size
from bayesmap.training.tuning.run import Surroundings, Tuning, tune
from bayesmap.training.tuning.shrinkage import choose_shape, weak_class
from bayesmap.types import Floats

_TUNED_POINTS = 12_000


@dataclass(frozen=True)
class Fit:
    spec: ModelSpec
    notes: tuple[str, ...]
    recipe: Recipe
    """The settings as they were resolved."""
    tuning: Tuning | None = None


def estimate(
    samples: ArrayLike,
    labels: ArrayLike,
    outcomes: Sequence[Outcome],
    options: TrainingOptions | None = None,
    inputs: Inputs | None = None,
    groups: ArrayLike | None = None,
) -> Fit:
    """A model of finite samples (n, bands), whose labels are positions in `outcomes`.

    Tuning holds out whole `groups`, or else runs of consecutive samples.
    """
    points = np.asarray(samples, np.float64).T
    check_size(len(outcomes), 1, 0, len(points))
    areas = None if groups is None else np.unique(groups, return_inverse=True)[1]
    evidence = TrainingSet.from_sample(
        Sample.from_rows(points, np.asarray(labels, np.int64), areas)
    )
    return estimate_from(
        evidence.thinned(sample_size(len(outcomes), len(points))),
        outcomes,
        inputs or Inputs.from_bands([Band()] * len(points)),
        options or TrainingOptions(),
    )


def estimate_from(
    evidence: TrainingSet,
    outcomes: Sequence[Outcome],
    inputs: Inputs,
    options: TrainingOptions,
    configured: Floats | None = None,
    surroundings: Surroundings | None = None,
    covers_scenes: bool = False,
) -> Fit:
    """The evidence is of the used bands, in physical units. `configured` are a config's priors.

    The last two arguments describe the training scenes, for `tune`.
    """
    # The matrices are small, and one thread gives the same bits whatever the machine offers.
    with threadpool_limits(1, "blas"):
        pruning, notes = _pruning(evidence, inputs)
        evidence, inputs = pruning.apply(evidence), _narrowed(inputs, pruning)
        if options.features:
            check_features(evidence, options.features)
        choices = _prior_choices(evidence, options, configured)
        around = surroundings and (lambda *where: surroundings(*where)[list(pruning.bands)])
        tuning = tune(evidence, options, choices, around, covers_scenes) if options.tunes else None
        if isinstance(tuning, str):
            if options.tune:
                remedy = "Add training areas, fix fewer settings, or train without --tune."
                raise InputError(f"Tuning failed: {tuning}. {remedy}", ("tune",))
            notes, tuning = [*notes, f"The model is not tuned: {tuning}."], None
        priors = choices[tuning.priors] if tuning else next(iter(choices.values()))
        result = _fit(evidence, outcomes, inputs, options, priors, tuning)
    return replace(result, notes=(*notes, *result.notes))


def _fit(
    evidence: TrainingSet,
    outcomes: Sequence[Outcome],
    inputs: Inputs,
    options: TrainingOptions,
    priors: Floats,
    tuning: Tuning | None = None,
) -> Fit:
    asked = tuning.recipe if tuning else options
    reduced = reduction(evidence, asked.features)
    evidence = reduced.apply(evidence)
    shape, notes = (tuning.recipe.covariance, []) if tuning else _shape(evidence, outcomes, options)
    singles = single_gaussians(evidence, shape)
    _check_sound(evidence, singles, outcomes, shape)
    if tuning:
        mixtures = fit_recipe(evidence.thinned_to(_TUNED_POINTS), singles, tuning.recipe, priors)
    else:
        mixtures = split_classes(evidence, singles, shape, asked.components or 1)
    parts = mixtures.components()
    classes = tuple(
        Signature(each.id, each.name, parts[at], priors[at], each.color, evidence.classes[at].count)
        for at, each in enumerate(outcomes)
    )
    calibration = tuning.calibration if tuning else Calibration()
    spec = ModelSpec(
        classes,
        _narrowed(inputs, reduced),
        Decision(),
        reduced.projection,
        calibration,
        held_out_error=1 - tuning.accuracy if tuning else None,
    )
    notes += _outcome_notes(spec, options, asked.features)
    return Fit(spec, tuple(notes), Recipe(shape, max(map(len, parts)), asked.features), tuning)


def band_label(inputs: Inputs, position: int) -> str:
    """How to speak of the used band at this position."""
    number, name = inputs.used[position] + 1, inputs.used_bands[position].name
    return f"band {number} ({name})" if name else f"band {number}"


def _pruning(evidence: TrainingSet, inputs: Inputs) -> tuple[Reduction, list[str]]:
    if not np.isfinite(evidence.overall.scatter).all() or evidence.spread.max() > 1e68:
        raise InputError(
            f"The training pixels of {band_label(inputs, int(evidence.spread.argmax()))} hold huge "
            "values, such as a fill value that the file does not declare. Give it with --nodata."
        )
    redundant, notes = redundant_bands(evidence.overall), []
    if len(redundant) == evidence.dimensions:
        raise InputError(
            "Every training pixel has the same values, so no band tells the classes apart. Check "
            "that the areas lie on data, and choose other bands with --bands."
        )
    for band, sources in redundant.items():
        others = " and ".join(band_label(inputs, each) for each in sources[:6])
        reason = f"it follows from {others}" if sources else "it is constant in the training pixels"
        notes.append(f"Left out {band_label(inputs, band)}: {reason}.")
    return Reduction(tuple(at for at in range(evidence.dimensions) if at not in redundant)), notes


def _narrowed(inputs: Inputs, reduced: Reduction) -> Inputs:
    return replace(inputs, used=tuple(inputs.used[band] for band in reduced.bands))


def _prior_choices(
    evidence: TrainingSet, options: TrainingOptions, configured: Floats | None
) -> dict[str, Floats]:
    """The priors among which tuning may choose; otherwise the first holds."""
    choices = {"equal": np.ones_like(evidence.counts), "training": evidence.counts}
    if isinstance(options.priors, str):
        return {options.priors: choices[options.priors]}
    return choices if configured is None else {"config": configured}


def _shape(
    evidence: TrainingSet, outcomes: Sequence[Outcome], options: TrainingOptions
) -> tuple[CovarianceSettings, list[str]]:
    form, count = options.covariance or "full", len(outcomes)
    check_size(
        count, count, 1 if CovarianceSettings(form).is_linear else count, evidence.dimensions
    )
    given = options.shrinkage if isinstance(options.shrinkage, int | float) else None
    shape, notes = choose_shape(evidence, form, given), []
    if given is None and (weak := weak_class(evidence, form)) is not None:
        samples, wanted = evidence.classes[weak].count, SAMPLES_PER_BAND * evidence.dimensions
        cause = f"{samples} samples, under the {wanted} that {evidence.dimensions} bands call for"
        notes.append(
            f"Applied shrinkage {shape.shrinkage:g} towards the pooled covariance to every class, "
            f"because '{outcomes[weak].name}' has "
            f"{cause if samples < wanted else 'a singular covariance'}."
        )
    if shape.ridge:
        notes.append(
            f"Applied shrinkage {shape.ridge:g} towards its diagonal to the pooled covariance, "
            "which is singular or rests on few samples."
        )
    return shape, notes


def _check_sound(
    evidence: TrainingSet, singles: Mixtures, outcomes: Sequence[Outcome], shape: CovarianceSettings
) -> None:
    if (unsound := first_unsound(evidence, singles)) is None:
        return
    samples = (evidence.overall if shape.is_linear else evidence.classes[unsound]).count
    culprit = (
        "The pool of all classes" if shape.is_linear else f"The class '{outcomes[unsound].name}'"
    )
    cause = "too few" if samples <= evidence.dimensions else "which do not vary enough"
    raise InputError(
        f"{culprit} has no covariance: it has {samples} sample(s), {cause} for "
        f"{evidence.dimensions} bands. Use --shrinkage auto, or add training areas.",
        ("shrinkage",),
    )


def _outcome_notes(spec: ModelSpec, options: TrainingOptions, features: str | None) -> list[str]:
    notes = []
    if features and not spec.projection:
        kept = ", ".join(band_label(spec.inputs, at) for at in range(len(spec.inputs.used)))
        notes.append(f"Selected {kept}.")
    if isinstance(wanted := options.components, int):
        short = [
            f"{each.name} ({size})"
            for each in spec.classes
            if (size := len(each.components)) < wanted
        ]
        if short:
            notes.append(
                f"The samples support fewer than {wanted} components in: {', '.join(short)}."
            )
    return notes
