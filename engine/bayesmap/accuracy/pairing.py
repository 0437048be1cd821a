"""Which class of the reference is which class of the map."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmap.errors import InputError
from bayesmap.labels.class_column import Label
from bayesmap.legend import Outcome
from bayesmap.maps.class_names import class_key
from bayesmap.names import NameIndex, fold, listing
from bayesmap.types import Integers


@dataclass(frozen=True)
class Pair:
    """One row and column of the confusion matrix: a class of the map, the reference or both."""

    name: str
    mapped: Outcome | None
    reference: Label | None
    by: str | None = None
    """How the two were matched, `name` or `id`; None if only one side has the class."""
    is_class: bool = True
    """False for an action or a rejection."""


@dataclass(frozen=True)
class Pairing:
    """The map's values in order, then the classes that only the reference has."""

    pairs: tuple[Pair, ...]
    rows: dict[int, int]
    """The position of each id of the map."""
    columns: dict[int, int]
    """The position of each code of the reference."""

    @classmethod
    def of(
        cls,
        outcomes: Sequence[Outcome],
        labels: Mapping[int, Label],
        not_classes: Collection[int],
        by: str,
    ) -> Pairing:
        found = _match_classes(
            [each for each in outcomes if each.id not in not_classes], labels, by
        )
        if not found:
            raise _no_common_class(outcomes, list(labels.values()), by)
        partners = {each.id: (labels[code], how) for code, (each, how) in reversed(found.items())}
        pairs = []
        for each in outcomes:
            label, how = partners.get(each.id, (None, None))
            name = str(label) if label and not _is_named(each) else each.name
            pairs.append(Pair(name, each, label, how, each.id not in not_classes))
        rows = {each.id: position for position, each in enumerate(outcomes)}
        columns = {code: rows[each.id] for code, (each, _) in found.items()}
        names = {pair.name for pair in pairs}
        for code, label in labels.items():
            if code not in found:
                columns[code] = len(pairs)
                name = f"{label} (reference)" if str(label) in names else str(label)
                pairs.append(Pair(name, None, label))
        return cls(tuple(pairs), rows, columns)

    def matrix(self, cells: Mapping[tuple[int, int], int]) -> Integers:
        """The confusion matrix, from counts keyed by (the map's id, the reference's code)."""
        matrix = np.zeros((len(self.pairs),) * 2, np.int64)
        for (value, code), count in cells.items():
            matrix[self.rows[value], self.columns[code]] += count
        return matrix

    def is_mapped(self, code: int) -> bool:
        """Whether the map has a class for this code of the reference."""
        return self.pairs[self.columns[code]].mapped is not None

    def check(self, matrix: Integers, by: str) -> Iterator[str]:
        """Yields notes on unmatched classes, and on ids that seem to be paired wrongly.

        The second is an error, unless `by` is `id`, if another pairing would make a good map, if
        both sides have as many classes under other ids, or if the map's ids were assigned
        automatically from its class names.
        """
        classes = [pair for pair in self.pairs if pair.is_class]
        if names := ", ".join(pair.name for pair in classes if not pair.mapped):
            yield f"Only the reference has these classes, so they are always missed: {names}."
        if names := ", ".join(pair.name for pair in classes if not pair.reference):
            yield f"The reference has none of these classes: {names}."
        decided = matrix[[pair.is_class for pair in self.pairs]]
        best = min(decided.max(0).sum(), decided.max(1).sum())
        by_id = any(pair.by == "id" for pair in classes)
        is_recoded = _has_spare_on_each_side(classes) and best > matrix.trace()
        if not (by_id and (is_recoded or best > max(2 * matrix.trace(), matrix.sum() / 2))):
            return
        warning = (
            "The two sides seem to number their classes differently: the ids agree on "
            f"{matrix.trace() / matrix.sum():.0%}, and another pairing would on about "
            f"{best / matrix.sum():.0%}."
        )
        mapped = [pair.mapped for pair in classes if pair.mapped]
        if by == "name" and _numbered_by_name(mapped):
            raise InputError(
                f"{warning} The classes decided are numbered in the order of their names: "
                f"{listing([f'{each.name} ({each.id})' for each in mapped])}. Use a reference with "
                "names, or train with its ids (--field, or a --config). --pair-by id takes the ids "
                "as they are."
            )
        # A map that gives one class everywhere also agrees with the commonest under some pairing.
        if by == "name" and (is_recoded or 2 * best > matrix.sum() + matrix.sum(0).max()):
            raise InputError(
                f"{warning} Give both sides the same ids, or class names. --pair-by id takes the "
                "ids as they are."
            )
        yield f"{warning} Check the ids, or use class names."


def _has_spare_on_each_side(classes: Sequence[Pair]) -> bool:
    """Whether both have as many classes and at most half pair up, as with 0/1 and 0/255."""
    spare = sum(not pair.mapped for pair in classes)
    return spare == sum(not pair.reference for pair in classes) and 3 * spare >= len(classes)


def _numbered_by_name(classes: Sequence[Outcome]) -> bool:
    """Whether the ids are those that training gives to labels that have only names."""
    ids = [each.id for each in sorted(classes, key=lambda each: fold(each.name))]
    return all(map(_is_named, classes)) and ids == list(range(1, len(ids) + 1))


def _is_named(outcome: Outcome) -> bool:
    return outcome.name != str(outcome.id)


def _match_classes(
    classes: Sequence[Outcome], labels: Mapping[int, Label], by: str
) -> dict[int, tuple[Outcome, str]]:
    """The map's class for each reference code, and whether `name` or `id` matched them.

    Ids are compared only where one side has no name, unless `by` is `id`.
    """
    names, ids = NameIndex([each.name for each in classes]), {each.id: each for each in classes}
    keys = NameIndex([class_key(each.name) for each in classes])
    positions = {
        code: keys.find(class_key(label.name)) if (at := names.find(label.name)) is None else at
        for code, label in labels.items()
        if label.name
    }
    found = {
        code: (classes[position], "name")
        for code, position in positions.items()
        if position is not None and by == "name"
    }
    taken = {each.id for each, _ in found.values()}
    for code, label in labels.items():
        if code in found:
            continue
        if label.id is None:
            # A column that mixes names and ids holds the ids as text.
            if re.fullmatch(r"\d{1,10}", str(label)) and (each := ids.get(int(str(label)))):
                found[code] = (each, "id")
            continue
        each = None if label.id in taken else ids.get(label.id)
        if each and (by == "id" or not (label.name and _is_named(each))):
            found[code] = (each, "id")
    return found


def _no_common_class(outcomes: Sequence[Outcome], labels: Sequence[Label], by: str) -> InputError:
    remedy = "Check --field, or give the reference the map's names or ids."
    if by == "name" and {each.id for each in outcomes} & {label.id for label in labels}:
        remedy = "Give them the same names or, if their ids mean the same, use --pair-by id."
    elif not any(map(_is_named, outcomes)) and all(label.id is None for label in labels):
        remedy = "Keep the map's .aux.xml, which names its classes, or add ids to the reference."
    ours = [f"{each.name} ({each.id})" if _is_named(each) else each.id for each in outcomes]
    return InputError(
        f"No class of the reference ({listing(labels)}) is among those decided ({listing(ours)}). "
        + remedy
    )
