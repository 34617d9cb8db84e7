"""Where the log never had an action, as rules that a policy can carry with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ope.data import Log
from ope.diagnostics.support import RARE_ACTION_ROWS
from ope.learning.examples import Examples
from ope.models.deficiency import CERTAIN
from ope.numerics.arrays import Floats, Mask
from ope.numerics.digits import roundest
from ope.policies.saved.content import Gap
from ope.policies.saved.features import Layout, Levels
from ope.policies.saved.tree import Condition, Question, merged

CELLS = 10**7  # rows × features × actions that are searched
DEPTH = 8
# An action that should have been taken this often in a region, and never was, had no chance there.
# Luck does that once in e¹⁵ times, which leaves room for all the regions that a tree tries.
EXPECTED = 15
FEWEST = 5  # rows in a region


def find_gaps(log: Log, examples: Examples, layout: Layout) -> list[Gap]:
    """It reads no reward, so it may use the rows that later choose among models."""
    batch, seen, count = examples.batch, examples.seen, len(log.actions)
    inverse = examples.weight / batch.propensity
    sums = [np.bincount(batch.action, inverse**power, count) for power in (1, 2)]
    effective = sums[0] ** 2 / np.maximum(sums[1], np.finfo(float).tiny)
    rare = effective < min(RARE_ACTION_ROWS, effective.max() / 2)
    gaps = [Gap(log.actions[action], []) for action in np.flatnonzero(rare)]
    even = np.allclose(batch.propensity * seen.offered.sum(axis=1), 1, atol=0.01)
    if even or not layout.width:
        return gaps
    step = -(-len(batch) * len(layout.center) * count // CELLS)
    rows = np.arange(0, len(batch), min(step, max(len(batch) // 5000, 1)))
    spread, forced = layout.spread(seen.raw[rows]), batch.propensity[rows] >= CERTAIN
    for action in np.flatnonzero(~rare):
        offered = seen.offered[rows, action]
        # Its smallest propensity, unless a few tiny ones would hide every gap.
        usual = effective[action] / seen.offered[:, action].sum()
        rate = max(batch.propensity[batch.action == action].min(), usual / 4)
        taken = batch.action[rows][offered] == action
        regions = _regions(layout, spread[offered], taken, forced[offered], rate)
        gaps += [Gap(log.actions[action], merged(where)) for where in regions]
    return gaps


def _regions(
    layout: Layout, spread: Floats, taken: Mask, forced: Mask, rate: float
) -> Iterator[list[Condition]]:
    """The leaves without the action, of a tree that predicts where it was taken."""
    from sklearn.tree import DecisionTreeClassifier

    if taken.all() or not taken.any():
        return
    # The tree works in single precision, which ranks survive, and times do not.
    distinct = [np.unique(column[~np.isnan(column)]) for column in spread.T]
    ranks = np.column_stack(list(map(np.searchsorted, distinct, spread.T))).astype(np.float32)
    ranks[np.isnan(spread)] = np.nan
    model = DecisionTreeClassifier(
        criterion="entropy", max_depth=DEPTH, min_samples_leaf=FEWEST, random_state=0
    )
    leaves = model.fit(ranks, taken).apply(ranks)
    tree: Any = model.tree_
    size, hits, free = (np.bincount(leaves, x, tree.node_count) for x in (None, taken, ~forced))
    # A run of rows in which the logger had no choice at all is as telling, where those are few.
    surprise = np.maximum(rate, (free == 0) * -np.log(max(forced.mean(), 1e-9)))
    empty = (hits == 0) & (size * surprise >= EXPECTED)

    def walk(node: int, where: list[Condition]) -> Iterator[list[Condition]]:
        if empty[node]:
            yield where
        if (place := tree.feature[node]) >= 0:
            cut, missing = tree.threshold[node], bool(tree.missing_go_to_left[node])
            question, left = _question(layout, int(place), distinct[place], cut, missing)
            for answer, child in ((left, tree.children_left), (not left, tree.children_right)):
                yield from walk(child[node], [*where, Condition(question, answer)])

    yield from walk(0, [])


def _question(
    layout: Layout, place: int, distinct: Floats, cut: float, missing: bool
) -> tuple[Question, bool]:
    """What a split on a spread feature's ranks asks, and the answer of its left side."""
    for feature in layout.features:
        if place < len(feature.center):
            break
        place -= len(feature.center)
    if isinstance(feature, Levels):
        names = [level[0] for level in feature.levels]
        return Question(feature.column, among=names[place : place + 1] or names), place == len(
            names
        )
    if cut >= len(distinct) - 1:
        return Question(feature.column, place), True
    low, high = distinct[int(cut) : int(cut) + 2]
    at_most = roundest(low / 2 + high / 2, low, np.nextafter(high, low))
    return Question(feature.column, place, at_most=float(at_most), missing=missing), True
