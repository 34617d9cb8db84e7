"""One ridge model for all actions, on every product of an action term u and a context term v.

For one context, φᵀθ is linear in u and φᵀA⁻¹φ quadratic. Both are reduced to that form once a
row, so an action costs len(u)² operations however many terms the context has.
"""

import math
from typing import NamedTuple

import numpy as np

from ope.arrays import Floats, Mask
from ope.compiled import inline
from ope.policies import ridge
from ope.policies.ridge import Ridges


class Joint(NamedTuple):
    u: Floats  # action terms × actions; the policy fills in u and v, whose first terms are 1
    v: Floats
    phi: Floats
    ridges: Ridges  # for θ
    inverse: Floats  # A⁻¹ written out, for the widths; with `pending` it counts awaited pulls
    pending: bool
    alpha: float
    work: Floats
    by_action: Floats  # 3 × actions of scratch
    scores: Floats
    fresh: Mask  # one flag: the scores fit the model as it stands


def new_joint(u: Floats, n_context: int, penalty: float, alpha: float, pending: bool) -> Joint:
    width, n_actions = len(u) * n_context, u.shape[1]
    return Joint(
        np.ascontiguousarray(u),
        np.ones(n_context),
        np.zeros(width),
        ridge.new_ridges(1, width, penalty),
        np.eye(width) / penalty,
        pending,
        alpha,
        np.zeros(width),
        np.zeros((3, n_actions)),
        np.zeros(n_actions),
        np.zeros(1, dtype=bool),
    )


def joint_bytes(n_actions: int, action_terms: int, context_terms: int) -> int:
    width = action_terms * context_terms
    return ridge.ridge_bytes(1, width) + 8 * (width * (width + 4) + n_actions * (action_terms + 4))


@inline
def fill(values: Floats, value: float) -> None:
    for i in range(len(values)):
        values[i] = value


@inline
def add_scaled(total: Floats, values: Floats, factor: float) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@inline
def expand(joint: Joint, action: int) -> None:
    """Write φ = u ⊗ v."""
    size = len(joint.v)
    for i in range(len(joint.u)):
        for k in range(size):
            joint.phi[np.uint64(i * size + k)] = joint.u[i, action] * joint.v[k]


@inline
def variance(joint: Joint) -> float:
    """φᵀA⁻¹φ, leaving A⁻¹φ in `work`."""
    fill(joint.work, 0.0)
    for i in range(len(joint.phi)):
        add_scaled(joint.work, joint.inverse[i], joint.phi[i])
    return max(0.0, ridge.dot(joint.work, joint.phi))


@inline
def narrow(joint: Joint) -> None:
    """A += φφᵀ in the widths, by a Sherman-Morrison step that keeps A⁻¹ exactly symmetric."""
    factor, gain = 1.0 / math.sqrt(1.0 + variance(joint)), joint.work
    for i in range(len(gain)):
        gain[i] *= factor
    for i in range(len(gain)):
        add_scaled(joint.inverse[i], gain, -gain[i])
    joint.fresh[0] = False


@inline
def learn(joint: Joint, reward: float) -> None:
    ridge.learn(joint.ridges, 0, joint.phi, reward)
    joint.fresh[0] = False
    if not joint.pending:
        narrow(joint)


@inline
def indices(joint: Joint, same_terms: bool, out: Floats) -> None:
    """φᵀθ + α·√(φᵀA⁻¹φ). `same_terms` says that u and v are the same in every row."""
    if not (same_terms and joint.fresh[0]):
        _score(joint)
        joint.fresh[0] = True
    for action in range(len(out)):
        out[action] = joint.scores[action]


@inline
def _score(joint: Joint) -> None:
    u, v, size = joint.u, joint.v, len(joint.v)
    means, variances, inner = joint.by_action[0], joint.by_action[1], joint.by_action[2]
    fill(means, 0.0)
    fill(variances, 0.0)
    for i in range(len(u)):
        start, own = i * size, u[i]
        add_scaled(means, own, ridge.dot(v, joint.ridges.theta[0][start:]))
        row = joint.work[start:]  # by symmetry, the blocks from the diagonal on are enough
        fill(row, 0.0)
        for k in range(size):
            add_scaled(row, joint.inverse[start + k][start:], v[k])
        fill(inner, 0.0)
        for j in range(i, len(u)):
            entry = ridge.dot(v, joint.work[j * size :])
            add_scaled(inner, u[j], entry if j == i else 2.0 * entry)
        for action in range(len(inner)):
            variances[action] += own[action] * inner[action]
    for action in range(len(means)):
        joint.scores[action] = means[action] + joint.alpha * math.sqrt(max(0.0, variances[action]))
