"""Online ridge regressions, side by side: the machinery of the linear policies.

Under categorical features two actions often tie but for rounding, which then picks one. So a sum
that is added up in another order changes what a seed gives, though not what it estimates.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ope.numerics import lanes
from ope.numerics.arrays import Floats, aligned
from ope.numerics.compiled import inline
from ope.numerics.lanes import LANES, PAIR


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
    for j in range(0, len(z), LANES):
        at, sums = j * (j + 3) // 2, lanes.zeros()  # from the diagonal down
        for i in range(j, len(z)):
            row = lanes.load_some(root, at, lanes.first(i + 1 - j))
            sums = sums + row * lanes.spread(z[np.uint64(i)])
            at += i + 1
        lanes.store_some(out, j, lanes.first(len(z) - j), sums)


@inline
def absorb(root: Floats, x: Floats, work: Floats) -> None:
    """A += xxᵀ, as an update of S (the inverse QR recursion)."""
    sines, cosines = work[0], work[1]
    multiply(root, x, sines)
    square = 1.0
    for i in range(len(x)):
        cosines[i] = square
        square += sines[i] * sines[i]
    for j in range(0, len(x), LANES):
        some = lanes.first(len(x) - j)
        projected, before = lanes.load_some(sines, j, some), lanes.load_some(cosines, j, some)
        after = lanes.sqrt(before + projected * projected)
        lanes.store_some(sines, j, some, projected / after)
        lanes.store_some(cosines, j, some, lanes.sqrt(before) / after)
    for j in range(0, len(x), LANES):
        at, carried = j * (j + 3) // 2, lanes.zeros()
        following = lanes.load_some(root, at, 1)
        for i in range(j, len(x)):
            # A row is read before the one above is written, as their vectors can overlap.
            row, below = following, lanes.first(i + 2 - j) if i + 1 < len(x) else 0
            following = lanes.load_some(root, at + i + 1, below)
            sine, cosine = lanes.spread(sines[np.uint64(i)]), lanes.spread(cosines[np.uint64(i)])
            lanes.store_some(root, at, lanes.first(i + 1 - j), cosine * row - sine * carried)
            carried = cosine * carried + sine * row
            at += i + 1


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


def interleave(values: Floats, dtype: type) -> Floats:
    """Lay models × values out as pairs of lanes × values × PAIR, on a cache line's boundary."""
    models, width = values.shape
    woven = aligned(np.zeros((-(-models // PAIR), width, PAIR), dtype))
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
def _add(total: Any, woven: Floats, entry: int, factor: float) -> Any:
    return lanes.add_scaled(total, lanes.load_pair(woven, entry * PAIR), factor)


@inline
def predict_pair(roots: Floats, thetas: Floats, x: Floats, block: int) -> tuple[Any, Any]:
    """xᵀθ and xᵀA⁻¹x of PAIR models at once, from interleaved copies and in their precision."""
    size, at = len(x), block * roots.shape[1]
    mean = variance = nothing = lanes.spread_pair(roots, 0.0)
    for i in range(size & 3):
        mean, a = _add(mean, thetas, block * size + i, x[i]), nothing
        for j in range(i + 1):
            a = _add(a, roots, at + j, x[j])
        variance, at = lanes.add_product(variance, a, a), at + i + 1
    for i in range(size & 3, size, 4):  # four rows of S at a time keep the processor busy
        second, third, fourth = at + i + 1, at + 2 * i + 3, at + 3 * i + 6
        a = b = c = d = nothing
        for j in range(i + 1):
            a, b = _add(a, roots, at + j, x[j]), _add(b, roots, second + j, x[j])
            c, d = _add(c, roots, third + j, x[j]), _add(d, roots, fourth + j, x[j])
        rest = x[np.uint64(i) :]
        b = _add(b, roots, second + i + 1, rest[1])
        for j in range(1, 3):
            c = _add(c, roots, third + i + j, rest[j])
        for j in range(1, 4):
            d = _add(d, roots, fourth + i + j, rest[j])
        for j in range(4):
            mean = _add(mean, thetas, block * size + i + j, rest[j])
        variance = lanes.add_product(lanes.add_product(variance, a, a), b, b)
        variance = lanes.add_product(lanes.add_product(variance, c, c), d, d)
        at = fourth + i + 4
    return mean, variance


@inline
def predict_one(root: Floats, theta: Floats, x: Floats) -> tuple[float, float]:
    """The same of one model, rounded as `predict_pair` would in double precision."""
    at, mean, variance = np.uint64(0), 0.0, 0.0
    for i in range(len(x)):
        mean, row = lanes.add_product(mean, theta[i], x[i]), 0.0
        for j in range(np.uint64(i + 1)):
            row = lanes.add_product(row, root[at + j], x[j])
        at, variance = at + np.uint64(i + 1), lanes.add_product(variance, row, row)
    return mean, variance
