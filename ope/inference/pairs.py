"""The difference of every pair of figures, many pairs at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ope.inference.bracket import Bracket, Figure
from ope.inference.estimate import Estimate, Interval

_STACKED = [each.name for each in fields(Estimate) if each.name != "withheld"]


def differences(figures: Sequence[Figure], interval_of: Callable[[Figure], Interval]) -> Interval:
    """Each figure less each later one, in the order of `itertools.combinations`."""
    alike = defaultdict(list)
    for index, figure in enumerate(figures):
        alike[tuple((end.runs.shape, end.withheld) for end in _ends(figure))].append(index)
    found = np.empty((3, len(figures), len(figures)))
    for indices in alike.values():
        sides = zip(*(_ends(figures[index]) for index in indices), strict=True)
        stacks = [-_stack(side) for side in sides]
        for first, figure in enumerate(figures[: indices[-1]]):
            later = slice(np.searchsorted(indices, first, side="right"), None)
            ends = tuple(_part(stack, later) for stack in stacks)
            less = Bracket(ends) if len(ends) > 1 else ends[0]
            found[:, first, indices[later]] = interval_of(figure + less)
    firsts, seconds = np.triu_indices(len(figures), 1)
    return Interval(*found[:, firsts, seconds])


def _ends(figure: Figure) -> tuple[Estimate, ...]:
    return figure.ends if isinstance(figure, Bracket) else (figure,)


def _stack(estimates: Sequence[Estimate]) -> Estimate:
    arrays: Any = {name: np.array([getattr(each, name) for each in estimates]) for name in _STACKED}
    return replace(estimates[0], **arrays)


def _part(stack: Estimate, part: slice) -> Estimate:
    return replace(stack, **{name: getattr(stack, name)[part] for name in _STACKED})
