"""One ridge model for all actions, on every product of an action term u and a context term v.

For one context, φᵀθ is linear in u and φᵀA⁻¹φ quadratic. Both are reduced to that form once a
row, so an action costs len(u)² operations however many terms the context has.
"""

import math
from typing import NamedTuple

import numpy as np

from ope import lanes
from ope.arrays import Floats, Mask
from ope.compiled import inline
from ope.lanes import LANES
from ope.policies import ridge
from ope.policies.ridge import Ridges

TILE = 4 * LANES  # actions that are scored together
GRID = 2.0**36  # scores that differ by rounding alone, as a kernel's do at first, must tie


class Joint(NamedTuple):
    u: Floats  # action terms × actions; the policy fills in u and v, whose first terms are 1
    v: Floats
    phi: Floats
    ridges: Ridges  # for θ
    inverse: Floats  # A⁻¹ written out, for the widths; with `pending` it counts awaited pulls
    pending: bool
    alpha: float
    work: Floats  # these three are scratch
    form: Floats
    tile: Floats
    scores: Floats
    fresh: Mask  # one flag: the scores fit the model as it stands


def new_joint(u: Floats, n_context: int, penalty: float, alpha: float, pending: bool) -> Joint:
    width, n_actions = len(u) * n_context, u.shape[1]
    # Whole tiles, and a little more: rows a power of two apart would fight for the same cache sets.
    padded = np.zeros((len(u), -(-n_actions // TILE) * TILE + LANES))
    padded[:, :n_actions] = u
    return Joint(
        padded,
        np.ones(n_context),
        np.zeros(width),
        ridge.new_ridges(1, width, penalty),
        np.eye(width) / penalty,
        pending,
        alpha,
        np.zeros(width),
        np.zeros((len(u) + 1, len(u))),
        np.zeros((2, TILE)),
        np.zeros(padded.shape[1]),
        np.zeros(1, dtype=bool),
    )


def joint_bytes(n_actions: int, action_terms: int, context_terms: int) -> int:
    width = action_terms * context_terms
    by_action = (n_actions + 2 * TILE + action_terms) * (action_terms + 1)
    return ridge.ridge_bytes(1, width) + 8 * (width * (width + 4) + by_action)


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
def _reduce(joint: Joint) -> None:
    """Write the context's `form`: the coefficients of uᵢuⱼ for j ≥ i, and last those of uᵢ."""
    v, size, terms = joint.v, len(joint.v), len(joint.u)
    for i in range(terms):
        start = i * size
        joint.form[terms, i] = ridge.dot(v, joint.ridges.theta[0][start:])
        row = joint.work[start:]
        fill(row, 0.0)
        for k in range(size):
            add_scaled(row, joint.inverse[start + k][start:], v[k])
        for j in range(i, terms):
            joint.form[i, j] = ridge.dot(v, joint.work[j * size :]) * (1.0 if j == i else 2.0)


@inline
def _combine(joint: Joint, weights: Floats, first: int, begin: int) -> None:
    """Σ weights[j]·u[j] from j = first on, for the tile of actions at `begin`, into tile[0]."""
    u, out = joint.u, joint.tile
    a, b, c, d = lanes.zeros(), lanes.zeros(), lanes.zeros(), lanes.zeros()
    for j in range(first, len(u)):
        at, weight = j * u.shape[1] + begin, weights[np.uint64(j)]
        a = lanes.add_scaled(a, lanes.load(u, at), weight)
        b = lanes.add_scaled(b, lanes.load(u, at + LANES), weight)
        c = lanes.add_scaled(c, lanes.load(u, at + 2 * LANES), weight)
        d = lanes.add_scaled(d, lanes.load(u, at + 3 * LANES), weight)
    lanes.store(out, 0, a)
    lanes.store(out, LANES, b)
    lanes.store(out, 2 * LANES, c)
    lanes.store(out, 3 * LANES, d)


@inline
def indices(joint: Joint, same_terms: bool, out: Floats) -> None:
    """φᵀθ + α·√(φᵀA⁻¹φ). `same_terms` says that u and v are the same in every row."""
    if not (same_terms and joint.fresh[0]):
        _reduce(joint)
        combined, variances = joint.tile[0], joint.tile[1]
        for begin in range(0, len(out), TILE):
            fill(variances, 0.0)
            for i in range(len(joint.u)):
                _combine(joint, joint.form[i], i, begin)
                own = joint.u[i][begin:]
                for k in range(TILE):
                    variances[k] += own[k] * combined[k]
            _combine(joint, joint.form[len(joint.u)], 0, begin)
            scores = joint.scores[begin:]
            for k in range(TILE):
                score = combined[k] + joint.alpha * math.sqrt(max(0.0, variances[k]))
                scores[k] = np.rint(score * GRID) / GRID
        joint.fresh[0] = True
    for action in range(len(out)):
        out[action] = joint.scores[action]
