"""What a model decides, and by which rule."""

from __future__ import annotations

from dataclasses import dataclass

RULES = ("min-error", "min-risk", "neyman-pearson", "minimax")


@dataclass(frozen=True)
class Outcome:
    """A value in a map: a class, an action or a rejection."""

    id: int
    name: str
    color: str | None = None


@dataclass(frozen=True)
class Loss:
    """The cost of deciding a class or action. With no truth, it holds whatever the truth."""

    decide: str
    cost: float
    truth: str | None = None


@dataclass(frozen=True)
class Reject:
    """A reject option: its level, and what the map says there."""

    level: float
    outcome: Outcome


@dataclass(frozen=True)
class Decision:
    """A rule and its settings."""

    rule: str = "min-error"
    actions: tuple[Outcome, ...] = ()
    losses: tuple[Loss, ...] = ()
    target: str | None = None
    false_alarm: float | None = None
    outlier: Reject | None = None
    """The level is a chi-square tail probability."""
    ambiguous: Reject | None = None
    """The level is a floor on the largest posterior."""
    weights: tuple[float, ...] | None = None
    """Solved for Neyman-Pearson and minimax, one per class; the rule uses them as its priors.

    Neyman-Pearson decides the target where its weighted density exceeds the sum of the others'.
    """

    @property
    def needs_weights(self) -> bool:
        return self.rule in ("neyman-pearson", "minimax")
