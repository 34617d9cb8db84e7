"""The feature map of a shared linear model: 1 and the standardised features, in bounded terms.

Features past the bound are added, with random signs, onto the terms before them (the hashing
trick of Weinberger et al. 2009).
"""

from typing import NamedTuple

import numpy as np

from ope.numerics.arrays import Counts, Floats
from ope.numerics.compiled import inline
from ope.policies.linear.joint import Joint, fill, new_joint
from ope.policies.protocol import Setup


class Hashing(NamedTuple):
    """Feature i adds (value − center[i])·factor[i] to the term slot[i]."""

    slot: Counts
    center: Floats
    factor: Floats


class FeatureMap(NamedTuple):
    context: Hashing
    own: Hashing  # the features that each row gives each action
    table: Floats  # actions × terms: what never changes


def term_counts(setup: Setup, most: int) -> tuple[int, int]:
    """How many action and context terms. The action's get the room first: they decide more."""
    actions = 1 + setup.n_action_features + setup.action_table.shape[1]
    actions = min(actions, max(most // 4, most // (1 + setup.n_features)))
    return actions, min(1 + setup.n_features, most // actions)


def _hashing(center: Floats, scale: Floats, n_terms: int) -> Hashing:
    size, room = len(center), max(1, n_terms - 1)
    slot = 1 + np.arange(size) % room
    sign = np.random.default_rng(0).choice([-1.0, 1.0], size) if size > room else 1.0
    return Hashing(slot, np.array(center), sign / (scale * np.sqrt(np.bincount(slot)[slot])))


def new_feature_map(
    setup: Setup, most: int, penalty: float, alpha: float, pending: bool
) -> tuple[FeatureMap, Joint]:
    n_action, n_context = term_counts(setup, most)
    own, fixed = setup.n_action_features, setup.action_table.shape[1]
    center = np.concatenate([setup.action_center, np.zeros(fixed)])
    both = _hashing(center, np.concatenate([setup.action_scale, np.ones(fixed)]), n_action)
    table = np.zeros((n_action, setup.n_actions))
    table[0] = 1.0
    np.add.at(table, both.slot[own:], (setup.action_table * both.factor[own:]).T)
    feature_map = FeatureMap(
        _hashing(setup.center, setup.scale, n_context),
        Hashing(both.slot[:own], both.center[:own], both.factor[:own]),
        np.ascontiguousarray(table.T),
    )
    return feature_map, new_joint(table, n_context, penalty, alpha, pending and setup.delayed)


@inline
def place_context(feature_map: FeatureMap, joint: Joint, context: Floats) -> None:
    hashing = feature_map.context
    fill(joint.v[1:], 0.0)
    for i in range(len(hashing.slot)):
        joint.v[hashing.slot[i]] += (context[i] - hashing.center[i]) * hashing.factor[i]


@inline
def place_action(feature_map: FeatureMap, joint: Joint, action: int, features: Floats) -> None:
    hashing = feature_map.own
    for i in range(min(len(hashing.slot), len(joint.u) - 1)):
        joint.u[i + 1, action] = feature_map.table[action, i + 1]
    for i in range(len(hashing.slot)):
        joint.u[hashing.slot[i], action] += (features[i] - hashing.center[i]) * hashing.factor[i]
