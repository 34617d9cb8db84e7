"""The Kullback-Leibler divergence between two Bernoulli means, and its inverse."""

import math

from ope.numerics.compiled import inline


@inline
def entropy(mean: float) -> float:
    if mean <= 0.0 or mean >= 1.0:
        return 0.0
    return -mean * math.log(mean) - (1.0 - mean) * math.log(1.0 - mean)


@inline
def upper_bound(mean: float, own_entropy: float, allowed: float) -> float:
    """The largest q with KL(mean, q) ≤ allowed.

    KL is convex in u = −ln(1 − q), so Newton's steps from above the root never overshoot it.
    """
    if mean >= 1.0 or allowed <= 0.0:
        return min(mean, 1.0)
    # KL ≥ (q − mean)² / 2v, where v is the largest x(1 − x) between the two.
    widest = mean * (1.0 - mean) if mean > 0.5 else 0.25
    if mean < 0.5:
        widest = min(widest, mean + allowed + math.sqrt(allowed * (allowed + 2.0 * mean)))
    q = mean + math.sqrt(2.0 * widest * allowed)
    u = (allowed + own_entropy) / (1.0 - mean)
    if q < 1.0:
        u = min(u, -math.log(1.0 - q))
    for _ in range(50):
        q = 1.0 - math.exp(-u)
        if q <= mean:  # closer than floats can tell apart
            return mean
        excess = (1.0 - mean) * u - mean * math.log(q) - own_entropy - allowed
        u -= excess * q / (q - mean)
        if excess < 1e-4 * allowed:  # the step just taken squares this error
            break
    return 1.0 - math.exp(-u)
