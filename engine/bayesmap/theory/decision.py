"""What a model decides, and by which rule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bayesmap.errors import InputError, suggest
from bayesmap.legend import Outcome

RULES = ("min-error", "min-risk", "neyman-pearson", "minimax")
WEIGHTED_RULES = RULES[2:]
"""These use solved weights in place of the priors."""
MAX_MINIMAX_CLASSES = 128
MAX_ACTIONS = 1000
MAX_LOSSES = 10_000


@dataclass(frozen=True)
class Loss:
    """The cost of deciding a class or action. With no truth, it holds whatever the truth."""

    decide: str
    cost: float
    truth: str | None = None


@dataclass(frozen=True)
class Reject:
    """A reject option: its threshold, and the map value that rejected pixels get."""

    level: float
    outcome: Outcome


@dataclass(frozen=True)
class Decision:
    """A decision rule and its settings. Its errors carry the model file's key for the fault."""

    rule: str = "min-error"
    actions: tuple[Outcome, ...] = ()
    losses: tuple[Loss, ...] = ()
    target: str | None = None
    false_alarm: float | None = None
    outlier: Reject | None = None
    """The level is a chi-square tail probability."""
    ambiguous: Reject | None = None
    """The level is a floor on the largest posterior."""
    log_weights: tuple[float, ...] | None = None
    """Solved for Neyman-Pearson and minimax, one per class; the rule uses them as its priors.

    They are natural logarithms (-inf for 0), since well separated classes need ratios like e^5000.
    Neyman-Pearson decides the target where its weighted density exceeds the sum of the others'.
    """

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise _input_error(
                f"There is no rule '{self.rule}'. {suggest(self.rule, RULES)}", "rule"
            )
        self._check_settings()
        self._check_losses()
        self._check_levels()

    @property
    def needs_weights(self) -> bool:
        return self.rule in WEIGHTED_RULES

    @property
    def rejects(self) -> dict[str, Reject]:
        """The reject options in use, by kind, in order of precedence."""
        options = {"outlier": self.outlier, "ambiguous": self.ambiguous}
        return {kind: reject for kind, reject in options.items() if reject}

    def check_names(self, classes: Sequence[str]) -> None:
        """Refuse a target or a loss that names something other than these classes or an action."""
        truths = dict.fromkeys(classes)
        choices = truths | dict.fromkeys(action.name for action in self.actions)
        if self.target is not None and self.target not in truths:
            raise _input_error(
                f"There is no class '{self.target}'. {suggest(self.target, truths)}", "target"
            )
        for index, loss in enumerate(self.losses):
            if loss.decide not in choices:
                hint = suggest(loss.decide, choices)
                message = f"There is no class or action '{loss.decide}'. {hint}"
                raise _input_error(message, "losses", index, "decide")
            if loss.truth is not None and loss.truth not in truths:
                message = f"There is no class '{loss.truth}'. {suggest(loss.truth, truths)}"
                raise _input_error(message, "losses", index, "truth")
        priced = {loss.decide for loss in self.losses}
        for index, action in enumerate(self.actions):
            if action.name not in priced:
                example = f"{{decide: {action.name}, cost: 0.3}}"
                message = f"The action '{action.name}' needs a loss, such as {example}."
                raise _input_error(message, "actions", index)

    def _check_settings(self) -> None:
        """A setting that the rule would ignore is a mistake, so it is refused."""
        for key, limit in (("losses", MAX_LOSSES), ("actions", MAX_ACTIONS)):
            count = len(getattr(self, key))
            if count and self.rule not in ("min-risk", "minimax"):
                message = f"The rule {self.rule} takes no {key}. Remove them, or use min-risk."
                raise _input_error(message, key)
            if count > limit:
                raise _input_error(f"There are {count:,} {key}; the limit is {limit:,}.", key)
        for key in ("target", "false_alarm"):
            given = getattr(self, key) is not None
            if given and self.rule != "neyman-pearson":
                message = f"The rule {self.rule} takes no {key}. Remove it, or use neyman-pearson."
                raise _input_error(message, key)
            if not given and self.rule == "neyman-pearson":
                example = "{rule: neyman-pearson, target: river, false_alarm: 0.01}"
                raise _input_error(
                    f"The rule neyman-pearson needs a {key}, as in {example}.", "rule"
                )

    def _check_losses(self) -> None:
        seen = set()
        for index, loss in enumerate(self.losses):
            if not 0 <= loss.cost < math.inf:
                message = (
                    f"A cost cannot be {loss.cost:g}. Give 0 or more; adding one amount to every "
                    "cost changes no decision."
                )
                raise _input_error(message, "losses", index, "cost")
            if (loss.decide, loss.truth) in seen:
                truth = "" if loss.truth is None else f" when the truth is '{loss.truth}'"
                message = f"Deciding '{loss.decide}'{truth} has two costs. Keep one."
                raise _input_error(message, "losses", index)
            seen.add((loss.decide, loss.truth))

    def _check_levels(self) -> None:
        levels = {("reject", kind): reject.level for kind, reject in self.rejects.items()}
        for key, level in [*levels.items(), (("false_alarm",), self.false_alarm)]:
            if level is not None and not 0 < level < 1:
                message = f"{key[-1]} cannot be {level:g}. Give a probability above 0 and below 1."
                raise _input_error(message, *key)


def _input_error(message: str, *key: str | int) -> InputError:
    return InputError(message, ("decision", *key))
