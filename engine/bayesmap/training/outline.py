"""What labels and a config settle before any statistics: ids, names, order and band names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesmap.bands import Band, Inputs
from bayesmap.errors import InputError
from bayesmap.labels.class_column import Label
from bayesmap.model.file.config import Config
from bayesmap.names import fold
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec, Signature, fill_ids


def outline_model(labels: Sequence[Label], config: Config | None) -> tuple[list[int], ModelSpec]:
    """The order of the classes, and a model with all but their statistics.

    A fault in the config is thus refused before the estimation, which may be long.
    """
    entries = [config.find(label.name, label.id) if config else None for label in labels]
    order = sorted(range(len(labels)), key=lambda at: (labels[at].id or 0, fold(str(labels[at]))))
    if config and all(entries):
        order.sort(key=lambda at: config.classes.index(entries[at]))
    chosen = [
        replace(label, id=entry.id) if entry and entry.id is not None else label
        for label, entry in ((labels[at], entries[at]) for at in order)
    ]
    _check_distinct(chosen)
    ids = fill_ids([label.id for label in chosen], _reserved_ids(config))
    unit = (Component(1, Gaussian(0, 1)),)
    classes = (
        Signature(code, labels[at].name or str(code), unit)
        for at, code in zip(order, ids, strict=True)
    )
    outline = ModelSpec(tuple(classes), Inputs.from_bands([Band()]))
    return order, config.apply(outline) if config else outline


def _check_distinct(labels: Sequence[Label]) -> None:
    owners: dict[int, Label] = {}
    for label in labels:
        if label.id is not None and owners.setdefault(label.id, label) is not label:
            raise InputError(
                f"'{owners[label.id]}' and '{label}' both have id {label.id}. Give each class its "
                "own id, in the labels or in a --config."
            )


def _reserved_ids(config: Config | None) -> list[int]:
    """Those that the config gives to actions and rejections."""
    decision = (config and config.decision) or {}
    extras = [*decision.get("actions", ()), *decision.get("reject", {}).values()]
    return [each["id"] for each in extras if isinstance(each, dict) and "id" in each]


def named_inputs(inputs: Inputs, config: Config | None) -> Inputs:
    """A config may name the bands of a scene that does not."""
    if not (config and config.bands) or any(band.name for band in inputs.bands):
        return inputs
    positions = inputs.used if len(config.bands) == len(inputs.used) else range(len(inputs.bands))
    if len(config.bands) != len(positions):
        with config.located():
            message = (
                f"There are {len(config.bands)} bands here but {len(inputs.used)} to train on."
            )
            raise InputError(f"{message} List them all, or none.", ("bands",))
    bands = list(inputs.bands)
    for at, named in zip(positions, config.bands, strict=True):
        bands[at] = replace(bands[at], name=named.name, common_name=named.common_name)
    return replace(inputs, bands=tuple(bands))
