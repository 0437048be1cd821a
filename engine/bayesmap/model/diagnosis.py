"""What a sample says of a model's fit, and whether an offset in each band would mend it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayesmap.model.coverage import (
    FEW_PIXELS,
    cloud_share,
    coverage,
    likelihood,
    usual_likelihood,
)
from bayesmap.model.offsets import Shift, fit_shift, shifted
from bayesmap.model.packed import Decider

_SHARE_OF_TRAINING = 0.2
"""Clear scenes of the same season kept 78% or more; those that gave useless maps, 10% or less."""
_LEAST_IF_UNKNOWN = 0.01
_MISFIT_GAIN = 7.0
"""Tiles of the training day gained up to 6.1; scenes that gave useless maps, 11 or more."""
_RELABELLING_GAIN = 4.0
"""A scene of one class can gain this much by being moved onto another."""
_LEAST_GAIN = 2.0
_FEATURES_OF_GAINS = 6
"""The gains hold for this many features or more, and shrink in proportion for fewer."""
_ONE_CLASS, _ONE_CLASS_IF_COVERED = 0.95, 0.85


class Diagnosis:
    """Of (bands, n) valid pixels in random order. Each finding is worked out when first needed."""

    def __init__(self, decider: Decider, sample: np.ndarray, adapting: bool = False) -> None:
        self.decider, self.sample = decider, sample
        self.coverage = coverage(decider, sample)
        self._unit = min(decider.spec.dimensions / _FEATURES_OF_GAINS, 1)
        self._least_gain = self._unit * (_LEAST_GAIN if adapting else _MISFIT_GAIN)

    @property
    def is_covered(self) -> bool:
        usual = self.decider.spec.coverage
        return self.coverage >= (_LEAST_IF_UNKNOWN if usual is None else _SHARE_OF_TRAINING * usual)

    @cached_property
    def is_cloudy(self) -> bool:
        """Whether most of it is like cloud, and much less of it fits than of the training scene."""
        return self._keeps_under(0.6) and cloud_share(self.decider, self.sample) > 0.5

    @property
    def is_shifted(self) -> bool:
        """Whether an offset makes it far more likely, and changes most of its labels."""
        return self._gains(_MISFIT_GAIN) and self.relabelled > 0.5

    @cached_property
    def shift(self) -> Shift | None:
        """None, with no EM, unless the sample is well below the usual likelihood."""
        drop = usual_likelihood(self.decider) - likelihood(self.decider, self.sample)
        if drop < self._least_gain:
            return None
        return fit_shift(self.decider, self.sample, self._least_gain)

    @cached_property
    def adapted(self) -> Diagnosis:
        """Of the same pixels after the shift."""
        if self.shift is None:
            return self
        return Diagnosis(shifted(self.decider, self.shift.offsets), self.sample)

    @cached_property
    def relabelled(self) -> float:
        """The share of the labels that the shift changes."""
        few = self.sample[:, :FEW_PIXELS]
        before, after = (each.decider.decide(few).labels for each in (self, self.adapted))
        return float(np.mean(before != after))

    @property
    def why_not_adapt(self) -> str | None:
        if self.shift is None:
            return "no offset was found that makes the model fit much better"
        # Cloud too can be moved onto the classes, but less of it fits than of a clear scene.
        if not self.adapted.is_covered or (self.is_cloudy and self.adapted._keeps_under(0.9)):
            return "no offset makes the model fit"
        most = _ONE_CLASS if self._keeps_under(0.98) else _ONE_CLASS_IF_COVERED
        if self.shift.largest_share > most:
            return "the scene seems to hold one class, which an offset could turn into any other"
        if self.relabelled > 0.5 and not self._gains(_RELABELLING_GAIN):
            return "an offset would change most labels for little gain"
        return None

    def _gains(self, least: float) -> bool:
        return self.shift is not None and self.shift.gain >= self._unit * least

    def _keeps_under(self, share: float) -> bool:
        usual = self.decider.spec.coverage
        return self.coverage < share * (1 if usual is None else usual)
