"""Differences that are taken many at a time are those taken one by one."""

from itertools import combinations

import numpy as np
import pytest

from ope.inference.bracket import Bracket
from ope.inference.estimate import Estimate
from ope.inference.pairs import differences


@pytest.mark.parametrize("count", [1, 2, 30])
def test_every_kind_of_figure_against_every_other(count):
    rng = np.random.default_rng(0)

    def estimate(replicates):
        errors = rng.normal(size=20), rng.normal(size=replicates) * (replicates > 1)
        allowances = rng.random(6)
        return Estimate(rng.normal(), *errors, rng.integers(2, 20), *allowances, rng.random() < 0.2)

    kinds = lambda: estimate(1), lambda: estimate(4), lambda: Bracket((estimate(4), estimate(4)))
    figures = [kinds[kind]() for kind in rng.integers(3, size=count)]
    found = differences(figures, lambda figure: figure.interval(0.9))
    expected = [(first - second).interval(0.9) for first, second in combinations(figures, 2)]
    np.testing.assert_allclose(np.transpose(found), np.reshape(expected, (-1, 3)))
