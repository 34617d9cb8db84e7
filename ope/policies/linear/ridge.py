"""Online ridge regressions, side by side: the machinery of the linear policies."""

import math
from typing import NamedTuple

import numpy as np

from ope.numerics import lanes
from ope.numerics.arrays import Floats, aligned
from ope.numerics.compiled import inline
from ope.numerics.lanes import LANES

PAIR = 2 * LANES  # models that `predict_all` advances together


class Ridges(NamedTuple):
    """Each model keeps a square root S of its inverse, A⁻¹ = SᵀS with S lower triangular.

    Rank-one updates of S are rotations, so A⁻¹ stays positive definite and accurate through
    millions of updates, which subtracting from A⁻¹ itself does not guarantee.
    """

    root: Floats  # models × packed rows of S
    target: Floats  # models × features: b = Σ r·x
    theta: Floats  # models × features: A⁻¹b
    work: Floats  # 2 × features of scratch


def new_ridges(models: int, features: int, ridge: float) -> Ridges:
    root = np.zeros((models, features * (features + 1) // 2))
    diagonal = np.arange(features)
    root[:, diagonal * (diagonal + 3) // 2] = 1 / math.sqrt(ridge)
    shape = (models, features)
    return Ridges(root, np.zeros(shape), np.zeros(shape), np.zeros((2, features)))


def ridge_bytes(models: int, features: int) -> int:
    return 4 * models * features * (features + 5)


@inline
def multiply(root: Floats, x: Floats, out: Floats) -> float:
    """Write S·x, and return its squared length xᵀA⁻¹x."""
    at = np.uint64(0)  # unsigned indices spare the test for negative ones
    length = 0.0
    for i in range(len(x)):
        total = 0.0
        for j in range(np.uint64(i + 1)):
            total += root[at + j] * x[j]
        at += np.uint64(i + 1)
        out[i] = total
        length += total * total
    return length


@inline
def multiply_transposed(root: Floats, z: Floats, out: Floats) -> None:
    """Write Sᵀ·z. For standard normal z, that is a draw from N(0, A⁻¹)."""
    at = np.uint64(0)
    for i in range(len(z)):
        out[i] = 0.0
        factor = z[i]
        for j in range(np.uint64(i + 1)):
            out[j] += root[at + j] * factor
        at += np.uint64(i + 1)


@inline
def absorb(root: Floats, x: Floats, work: Floats) -> None:
    """A += xxᵀ, as an update of S (the inverse QR recursion)."""
    projected, carried = work[0], work[1]
    multiply(root, x, projected)
    at = np.uint64(0)
    square, before = 1.0, 1.0
    for i in range(len(x)):
        square += projected[i] * projected[i]
        after = math.sqrt(square)
        cosine, sine = before / after, projected[i] / after
        before = after
        carried[i] = 0.0
        for j in range(np.uint64(i + 1)):
            entry = root[at + j]
            root[at + j] = cosine * entry - sine * carried[j]
            carried[j] = cosine * carried[j] + sine * entry
        at += np.uint64(i + 1)


@inline
def learn(ridges: Ridges, model: int, x: Floats, reward: float) -> None:
    root, target = ridges.root[model], ridges.target[model]
    absorb(root, x, ridges.work)
    for i in range(len(x)):
        target[i] += reward * x[i]
    multiply(root, target, ridges.work[0])
    multiply_transposed(root, ridges.work[0], ridges.theta[model])


@inline
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


def interleave(values: Floats) -> Floats:
    """Lay models × values out as pairs of lanes × values × PAIR, on a cache line's boundary."""
    models, width = values.shape
    woven = aligned(np.zeros((-(-models // PAIR), width, PAIR)))
    for model in range(models):
        woven[model // PAIR, :, model % PAIR] = values[model]
    return woven


@inline
def publish(woven: Floats, model: int, values: Floats) -> None:
    """Refresh one model's column of an interleaved copy."""
    block, lane = woven[model // PAIR], np.uint64(model % PAIR)
    for i in range(len(values)):
        block[np.uint64(i), lane] = values[np.uint64(i)]


@inline
def predict_all(roots: Floats, thetas: Floats, x: Floats, means: Floats, variances: Floats) -> None:
    """xᵀθ and xᵀA⁻¹x of every model at once, from interleaved copies."""
    at = 0
    for block in range(len(roots)):
        mean_low, mean_high = lanes.zeros(), lanes.zeros()
        low, high = lanes.zeros(), lanes.zeros()
        for i in range(len(x)):
            offset = (block * len(x) + i) * PAIR
            mean_low = lanes.add_scaled(mean_low, lanes.load(thetas, offset), x[i])
            mean_high = lanes.add_scaled(mean_high, lanes.load(thetas, offset + LANES), x[i])
            row_low, row_high = lanes.zeros(), lanes.zeros()
            for j in range(np.uint64(i + 1)):
                row_low = lanes.add_scaled(row_low, lanes.load(roots, at), x[j])
                row_high = lanes.add_scaled(row_high, lanes.load(roots, at + LANES), x[j])
                at += PAIR
            low, high = lanes.add_square(low, row_low), lanes.add_square(high, row_high)
        lanes.store(means, block * PAIR, mean_low)
        lanes.store(means, block * PAIR + LANES, mean_high)
        lanes.store(variances, block * PAIR, low)
        lanes.store(variances, block * PAIR + LANES, high)
