"""Single precision never changes what LinUCB plays."""

import numpy as np
import pytest

from policies.driving import deploy, make_setup, shares, teach


def indices(actions, rewards, context, n_actions, alpha, row):
    """By the paper's formula, in double precision."""
    x, row, found = np.c_[np.ones(len(context)), context], np.r_[1, row], []
    for action in range(n_actions):
        own = actions == action
        solved = np.linalg.solve(np.eye(len(row)) + x[own].T @ x[own], row)
        found.append(solved @ (rewards[own] @ x[own]) + alpha * np.sqrt(solved @ row))
    return np.array(found)


@pytest.mark.parametrize("n_actions", [2, 16, 17, 41])
@pytest.mark.parametrize("features", [1, 8, 19])
@pytest.mark.parametrize("alpha", [0, 1, 1e9])
def test_indices_too_close_for_singles_are_told_apart(n_actions, features, alpha):
    """All actions see the same rows, give or take a part in ten million."""
    rng, size = np.random.default_rng(features), 30
    actions = np.repeat(np.arange(n_actions), size)
    context = np.tile(rng.normal(size=(size, features)), (n_actions, 1))
    context *= 1 + 1e-7 * rng.normal(size=context.shape)
    rewards = np.tile(rng.random(size), n_actions)
    agent = deploy(f"linucb:alpha={alpha}", make_setup(n_actions, features=features))
    teach(agent, actions, rewards, context)
    for row in rng.normal(size=(20, features)):
        offered = np.r_[rng.random(n_actions - 1) < 0.7, True]
        exact = np.where(offered, indices(actions, rewards, context, n_actions, alpha, row), -1e99)
        assert shares(agent, row, available=offered)[exact.argmax()] == 1


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e25, 1e60])
def test_features_past_the_range_of_singles_are_still_read(scale):
    agent = deploy("linucb:intercept=false,alpha=0.1", make_setup(3, features=1))
    teach(agent, np.array([0, 1, 2]), np.array([0.2, 0.9, 0.5]), np.ones((3, 1)))
    assert list(shares(agent, [scale])) == [0, 1, 0]
    assert list(shares(agent, [-scale])) == [1, 0, 0]


def test_untried_actions_tie_among_themselves_and_with_one_that_the_row_says_nothing_of():
    agent = deploy("linucb:intercept=false", make_setup(20, features=2))
    teach(agent, np.array([3, 18]), np.zeros(2), np.array([[1.0, 0.0], [1.0, 1.0]]))
    expected = np.ones(20)
    expected[18] = 0
    assert shares(agent, [0.0, 1.0]) == pytest.approx(expected / 19)
    expected[3] = 0
    assert shares(agent, [1.0, 0.0]) == pytest.approx(expected / 18)
