"""What an estimator for rankings is given. π is the policy, μ the logger and q the reward model."""

from typing import NamedTuple

import numpy as np

from ope.numerics.arrays import Counts, Floats, Mask

UNKNOWN = np.zeros((0, 0))


class Slots(NamedTuple):
    """Slates × positions. An empty slot has ratios of 1, and 0 for all else."""

    filled: Mask
    reward: Floats
    joint: Floats = UNKNOWN  # π / μ of the whole slate: one column
    conditional: Floats = UNKNOWN  # π / μ of the logged item, given the slots above
    marginal: Floats = UNKNOWN  # π / μ of the logged item at its position
    predicted: Floats = UNKNOWN  # q of the logged item
    expected: Floats = UNKNOWN  # Σ π·q at the position
    expected_next: Floats = UNKNOWN  # the same, given the logged slots above
    shown: Floats = UNKNOWN  # π's chance of showing the logged item anywhere in the slate
    items: Counts | None = None  # that each slate was drawn from, if μ is a uniform ranking


class Scores(NamedTuple):
    score: Floats
    weight: Floats
