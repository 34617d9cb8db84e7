"""Slots are filled from the top, each by a softmax over the items left (Plackett 1975; Luce 1959).

Scores and logits are slates × items. `offered` is slates × positions × items, and one slate of
either may stand for all.
"""

from functools import cache
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from ope.numerics.arrays import Codes, Counts, Floats, Mask

MOST_SETS = 256  # of items above a slot, for the marginals to be worked out exactly
WIDEST = 600  # range of logits within which no exp() underflows
DRAWS = 8


def softmax(logits: Floats, offered: Mask) -> Floats:
    """Along the last axis. All 0 where nothing is on offer."""
    logits = np.where(offered, logits, -np.inf)
    weights = np.exp(logits - np.nan_to_num(logits.max(axis=-1, keepdims=True), neginf=0.0))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1.0)


def top(scores: Floats, offered: Mask) -> Codes:
    """The best item left for each slot, or −1. A tie goes to the first."""
    left, slates = np.array(scores, order="C"), np.arange(len(scores))
    found = np.empty((len(scores), offered.shape[1]), np.int32)
    for slot in range(offered.shape[1]):
        own = np.where(offered[:, slot], left, -np.inf)
        best = own.argmax(axis=1)
        some = own[slates, best] > -np.inf
        found[:, slot] = np.where(some, best, -1)
        left[slates[some], best[some]] = -np.inf
    return found


def conditionals(logits: Floats, offered: Mask, above: Codes) -> Floats:
    """Each item's chance in each slot, given that the slots above it hold those of `above`."""
    (slates, positions), items = above.shape, logits.shape[1]
    placed_at = np.full((slates, items + 1), positions)  # the last stands for no item
    for slot in reversed(range(positions)):
        placed_at[np.arange(slates), above[:, slot]] = slot
    left = placed_at[:, None, :items] >= np.arange(positions)[:, None]
    return softmax(logits[:, None], offered & left)


def marginals(logits: Floats, offered: Mask, rng: np.random.Generator) -> Floats:
    """Each item's chance in each slot. Past MOST_SETS it is an unbiased estimate: the mean of the
    exact conditional chances under DRAWS slates that the policy draws for itself.
    """
    positions, items = offered.shape[1:]
    sets = max(comb(items, size) for size in range(positions))
    if sets <= MOST_SETS and np.ptp(logits, axis=1).max() < WIDEST:
        return _summed_over_sets(np.exp(logits - logits.max(axis=1, keepdims=True)), offered)
    drawn = (conditionals(logits, offered, _draw(logits, offered, rng)) for _ in range(DRAWS))
    return np.asarray(sum(drawn)) / DRAWS


def _draw(logits: Floats, offered: Mask, rng: np.random.Generator) -> Codes:
    """By the Gumbel trick. Where slots differ in their offers, each needs noise of its own."""
    if (offered == offered[:, :1]).all():
        return top(logits + rng.gumbel(size=logits.shape), offered)
    left, found = logits.copy(), np.empty((len(logits), offered.shape[1]), np.int32)
    for slot in range(offered.shape[1]):
        found[:, slot] = best = top(left + rng.gumbel(size=left.shape), offered[:, [slot]])[:, 0]
        left[best >= 0, best[best >= 0]] = -np.inf
    return found


def _summed_over_sets(weights: Floats, offered: Mask) -> Floats:
    """A slot's chances depend on which items are above it, and not on their order."""
    positions, items = offered.shape[1:]
    found = np.zeros((len(weights), positions, items))
    chance: Any = np.ones((1, len(weights)))  # sets × slates
    for slot in range(min(positions, items)):
        own, (free, _, _) = (weights * offered[:, slot]).T.copy(), _sets(items, slot)
        left = free @ own
        flow = np.divide(chance, left, out=np.zeros_like(left), where=left > 0)
        found[:, slot] = (own * (free.T @ flow)).T
        if slot + 1 < positions:
            _, members, without = _sets(items, slot + 1)
            chance = sum(flow[without[:, i]] * own[members[:, i]] for i in range(slot + 1))
    return found


@cache
def _sets(items: int, size: int) -> tuple[Floats, Counts, Counts]:
    """For each set of this size: 1 for the items outside it, its members, and its number among the
    smaller sets once each member is taken out.
    """
    sets = list(combinations(range(items), size))
    smaller = {each: i for i, each in enumerate(combinations(range(items), max(size - 1, 0)))}
    members = np.array(sets, np.int64).reshape(len(sets), size)
    free = np.ones((len(sets), items))
    np.put_along_axis(free, members, 0.0, axis=1)
    without = [[smaller[each[:i] + each[i + 1 :]] for i in range(size)] for each in sets]
    return free, members, np.array(without, np.int64)
