"""The running total of training: each class's moments and sample, over all sources."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesmap.bands import Band, Inputs, band_units
from bayesmap.errors import InputError
from bayesmap.labels.class_column import Label
from bayesmap.legend import check_class_count
from bayesmap.names import fold, listing
from bayesmap.theory.spec import MAX_COVARIANCE_VALUES
from bayesmap.training.fit import band_label
from bayesmap.training.statistics import (
    Moments,
    Sample,
    TrainingSet,
    by_code,
    lowest,
    position_hashes,
    sample_size,
    take,
)


@dataclass(frozen=True)
class Batch:
    """The moments and a sample of some labelled pixels, in physical units, by class code."""

    moments: dict[int, Moments]
    sample: Sample

    @classmethod
    def of(cls, stored: Sample, bands: tuple[Band, ...], known_classes: int = 1) -> Batch:
        """From pixels as they are stored. `known_classes` lets the sample be thinned sooner."""
        scale, offset = band_units(bands)
        members = by_code(stored.codes)
        _check_size(len(members), len(bands))
        with np.errstate(over="ignore", invalid="ignore"):  # Estimation refuses what overflows.
            moments = {
                int(stored.codes[at[0]]): Moments.from_points(take(stored.points, at)).scaled(
                    scale, offset
                )
                for at in members
            }
        keys, size = (
            position_hashes(*stored.places),
            sample_size(max(len(members), known_classes), len(bands)),
        )
        kept = stored[np.concatenate([lowest(keys, at, size) for at in members])]
        return cls(moments, replace(kept, points=kept.points * scale[:, None] + offset[:, None]))


def _check_size(classes: int, bands: int) -> None:
    check_class_count(classes, "The training data")
    if classes * bands**2 > (limit := 2 * MAX_COVARIANCE_VALUES):
        raise InputError(
            f"Training takes classes × bands² up to {limit:,}, but there are {classes} classes "
            f"and {bands} bands. Choose fewer with --bands."
        )


class Tally:
    """The batches of every source, merged. Classes are matched by name, or else by id."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.notes: list[str] = []
        self.remedy = ""
        """What to do if there are too few classes, as the last source put it."""
        self._positions: dict[int | str | None, int] = {}
        self._moments: dict[int, Moments] = {}
        self._samples: list[Sample] = []
        self._why_empty: dict[int, str] = {}

    def position(self, label: Label) -> int:
        """The class's position in `labels`. A new class is appended."""
        at = self._positions.get(fold(label.name)) if label.name else None
        if at is None and label.id in self._positions:
            at = self._positions[label.id]
            at = None if label.name and self.labels[at].name else at
        if at is None:
            at = len(self.labels)
            self.labels.append(label)
        known = self.labels[at]
        self.labels[at] = Label(
            label.id if known.id is None else known.id, known.name or label.name
        )
        for key in (label.id, label.name and fold(label.name)):
            if key is not None:
                self._positions.setdefault(key, at)
        return at

    def add(self, batch: Batch, labels: dict[int, Label]) -> None:
        codes = sorted(batch.moments)
        positions = np.array([self.position(labels[code]) for code in codes])
        bands = len(batch.sample.points)
        _check_size(len(self.labels), bands)
        for code, at in zip(codes, positions.tolist(), strict=True):
            new = batch.moments[code]
            with np.errstate(over="ignore", invalid="ignore"):
                self._moments[at] = self._moments[at] + new if at in self._moments else new
        self._samples.append(
            replace(batch.sample, codes=positions[np.searchsorted(codes, batch.sample.codes)])
        )
        size = sample_size(len(self.labels), bands)
        if sum(map(len, self._samples)) > 2 * size * len(self.labels):
            self._samples = [Sample.joined(self._samples).thinned(size)]

    @property
    def moments(self) -> list[Moments]:
        """Of each class that has pixels."""
        return list(self._moments.values())

    def has_pixels(self, label: Label) -> bool:
        return self.position(label) in self._moments

    def explain_empty(self, label: Label, reason: str) -> None:
        """Record why a source gave this class no pixel, for `check` to report if none does."""
        self._why_empty.setdefault(self.position(label), reason)

    def explain_by_band(self, label: Label, inputs: Inputs, band: int) -> None:
        self.explain_empty(
            label,
            f"each of its pixels has nodata in some band, above all in {band_label(inputs, band)}. "
            "Leave that band out with --bands, or label other pixels.",
        )

    def training_set(self, order: list[int]) -> TrainingSet:
        """The statistics of the classes at these positions of `labels`, in this order."""
        sample = Sample.joined(self._samples)
        sample = replace(sample, codes=np.argsort(order)[sample.codes])
        size = sample_size(len(order), len(sample.points))
        return TrainingSet(tuple(self._moments[at] for at in order), sample.thinned(size))

    def check_joined(self) -> None:
        """Refuse names from one file and bare ids from another, which may mean the same classes."""
        names = [each for each in self.labels if each.id is None]
        ids = [each for each in self.labels if each.name is None]
        if min(len(names), len(ids)) > 1:
            raise InputError(
                f"Some labels have only names ({listing(names)}) and others only ids "
                f"({listing(ids)}), so they cannot be joined. Give each class a name and an id, in "
                "a file's columns.",
                ("training",),
            )

    def check(self) -> None:
        """Refuse a class that was left with no pixel, and fewer than two classes."""
        if not self.labels:
            raise InputError(
                "No pixel has a label. Check that the labels overlap the scene, and that they are "
                "not all nodata, negative or 0; --label-nodata none makes 0 a class."
            )
        if empty := [at for at in range(len(self.labels)) if at not in self._moments]:
            others = ", ".join(f"'{self.labels[at]}'" for at in empty[1:10])
            raise InputError(
                f"The class '{self.labels[empty[0]]}' has no training pixel: "
                f"{self._why_empty[empty[0]]}{f' Also with none: {others}.' if others else ''}"
            )
        if len(self.labels) == 1:
            raise InputError(
                f"The labels give only one class, '{self.labels[0]}', so the map would show "
                f"nothing else. {self.remedy}"
            )
