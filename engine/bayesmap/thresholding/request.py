"""What a threshold's options and config ask for, checked before any pixel is read."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bayesmap.errors import InputError
from bayesmap.legend import Outcome
from bayesmap.names import plural
from bayesmap.options import ThresholdOptions
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import Mode, Split

if TYPE_CHECKING:
    from bayesmap.model.file.config import Config
    from bayesmap.theory.spec import ModelSpec


_REST, _TARGET = "#d9d4c7", "#2c7fb8"


@dataclass(frozen=True)
class Request:
    method: str
    levels: int
    flipped: bool
    """The darker of two levels is the mask's 1."""
    config: Config | None = None

    @classmethod
    def from_options(cls, options: ThresholdOptions) -> Request:
        method: str = options.method or "iterative"
        config, levels = None, options.levels or 2
        if options.config is not None:
            from bayesmap.model.file.config import read_config

            config = read_config(options.config)
            with config.located():
                method, levels = _method(config, options.method), _levels(config, options.levels)
        if options.target is not None and levels > 2:
            message = f"With {levels} levels the mask is 0 to {levels - 1}. Leave out --target."
            raise InputError(message, ("target",))
        if options.db and options.index:
            raise InputError("An index has no decibels. Give --index or --db, not both.", ("db",))
        request = cls(method, levels, options.target == "below", config)
        if config is not None:
            request._check_rule(config)
        return request

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        """The mask's values, dark to bright."""
        if self.levels == 2:
            rest, target = Outcome(0, "background", _REST), Outcome(1, "target", _TARGET)
            plain = (target, rest) if self.flipped else (rest, target)
        else:
            plain = tuple(Outcome(level, f"level {level}") for level in range(self.levels))  # type: ignore[assignment]
        if self.config is None or not self.config.classes:
            return plain
        return tuple(
            Outcome(each.id, entry.name or str(entry.id), entry.color)
            for each, entry in zip(plain, self.config.classes, strict=True)
        )

    def decide(self, split: Split, scene: Histogram) -> Split:
        """The split under the config's priors and rule, with finite thresholds and its notes."""
        notes = list(split.notes)
        if self.config is not None:
            notes += self._config_notes(self.config)
            if _decides(self.config):
                from bayesmap.thresholding.bayes import decided

                spec = self._model(self.config, split.modes)
                split = replace(decided(split, spec), priors=tuple(spec.priors.tolist()))
        if self.method != "bayes":
            return replace(split, notes=tuple(notes)) if self.config else split
        low, high = scene.values[0], scene.top(-1)
        ends = {-math.inf: float(low - (high - low) / 1000), math.inf: high}
        finite = tuple(ends.get(cut, cut) for cut in split.thresholds)
        notes += self._crossing_notes(split, low, high)
        return replace(split, thresholds=tuple(sorted(finite)), notes=tuple(notes))

    def _model(self, config: Config, modes: tuple[Mode, ...]) -> ModelSpec:
        from bayesmap.thresholding.bayes import model_of

        names = [each.name for each in self.outcomes]
        # The mask's values are fixed, so classes are paired by their place in the list.
        classes = tuple(
            replace(entry, id=None, name=name)
            for entry, name in zip(config.classes, names, strict=False)
        )
        return replace(config, classes=classes).apply(model_of(modes, names))

    def _check_rule(self, config: Config) -> None:
        modes = tuple(Mode(1, level, 1) for level in range(self.levels))
        decision = self._model(config, modes).decision
        with config.located():
            if decision.actions or decision.rejects:
                key = "actions" if decision.actions else "reject"
                message = f"A threshold mask holds only its classes. Remove '{key}'."
                raise InputError(message, ("decision", key))
            if decision.target in [each.name for each in self.outcomes[1:-1]]:
                message = "A false-alarm rate sets one threshold. Target the first or last class."
                raise InputError(message, ("decision", "target"))

    def _config_notes(self, config: Config) -> list[str]:
        pairs = zip(config.classes, self.outcomes, strict=False)
        if all(entry.id in (None, each.id) for entry, each in pairs):
            return list(config.notes)
        values = ", ".join(f"{each.id} for {each.name}" for each in self.outcomes)
        return [*config.notes, f"The config's ids are not used: the mask has {values}."]

    def _crossing_notes(self, split: Split, low: float, high: float) -> list[str]:
        notes, names = [], [each.name for each in self.outcomes]
        for level, cut in enumerate(split.thresholds):
            dark, bright = names[level : level + 2]
            if math.isinf(cut):
                notes.append(
                    f"The weighted curves never cross: '{bright if cut > 0 else dark}' is the "
                    "worse choice at every value, so the threshold is set at the end of the range."
                )
            elif not split.modes[level].mean < cut < split.modes[level + 1].mean:
                notes.append(
                    f"The rule puts the threshold {cut:.6g} outside the span between the means of "
                    f"'{dark}' and '{bright}'."
                )
        if others := [f"{cut:.6g}" for cut in split.other_crossings]:
            notes.append(f"The curves also cross at {', '.join(others)}, which the mask ignores.")
        return notes


def _decides(config: Config) -> bool:
    return config.has_priors or config.rule is not None


def _method(config: Config, asked: str | None) -> str:
    if asked not in (None, "bayes") and _decides(config):
        raise InputError(
            f"Priors, losses and false-alarm rates apply only to --method bayes, not {asked}. "
            "Leave out --method or --config.",
            ("classes",) if config.has_priors else ("decision",),
        )
    return asked or "bayes"


def _levels(config: Config, asked: int | None) -> int:
    count = len(config.classes)
    if count and (not 2 <= count <= 16 or asked not in (None, count)):
        raise InputError(
            f"The config lists {plural(count, 'class', 'classes')}. List one for each of the "
            f"{asked or '2 to 16'} levels, dark to bright.",
            ("classes",),
        )
    return count or asked or 2
