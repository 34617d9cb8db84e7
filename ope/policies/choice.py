"""From scores to probabilities. Ties share equally, and only what is on offer counts."""

import math

from ope.numerics.arrays import Floats, Mask
from ope.numerics.compiled import inline


@inline
def share_best(scores: Floats, available: Mask, explore: float = 0.0) -> None:
    """Overwrite scores with probabilities: `explore` spread evenly, the rest on the highest."""
    best = -math.inf
    offered = 0
    for action in range(len(scores)):
        score = scores[action] if available[action] else -math.inf
        best = score if score > best else best
        offered += available[action]
    ties = 0
    for action in range(len(scores)):
        ties += available[action] & (scores[action] == best)
    floor = explore / offered
    top = floor + (1.0 - explore) / ties
    for action in range(len(scores)):
        probability = top if scores[action] == best else floor
        scores[action] = probability if available[action] else 0.0
