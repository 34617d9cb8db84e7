"""The four core policies against plain references and their theorems."""

import math

import numpy as np
import pytest
from pytest import approx

from policies import references
from policies.driving import (
    coin_scene,
    deploy,
    make_setup,
    rich_scene,
    rich_setup,
    run,
    shares,
    teach,
    trace,
)


@pytest.mark.parametrize("availability", [1.0, 0.6])
@pytest.mark.parametrize(
    ("spec", "reference", "delay", "batch"),
    [
        ("ucb1", references.UCB1, 0, 1),
        ("ucb1", references.UCB1, 7, 3),
        ("epsilon-greedy:epsilon=0.2", references.EpsilonGreedy, 0, 1),
        ("exp3:gamma=0.15", references.Exp3, 0, 1),
        ("exp3:gamma=0.15", references.Exp3, 7, 3),
    ],
)
def test_step_by_step(spec, reference, delay, batch, availability):
    scene = rich_scene(300, 5, 3, 0, availability)
    found, actions = trace(deploy(spec, rich_setup(scene), delay, batch), scene)
    assert found == approx(references.follow(reference(5), scene, actions, delay, batch))


@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (7, 3)])
@pytest.mark.parametrize("shape", [(3, 5, 0), (19, 2, 0), (4, 3, 2), (5, 0, 3)])
def test_linucb_step_by_step(shape, delay, batch):
    scene = rich_scene(200, *shape, availability=0.8)
    setup = rich_setup(scene)
    found, actions = trace(deploy("linucb:alpha=0.4,ridge=2", setup, delay, batch), scene)
    reference = references.Ridge(references.disjoint_features(scene, setup), 0.4, 2)
    assert found == approx(references.follow(reference, scene, actions, delay, batch))


def test_linucb_by_hand():
    # The first action has A = 1 + 2² and b = 2, so at x = 3 it scores 1.2 + α·3/√5. The untried
    # one scores 3α, and leads from α = 1.2 / (3 − 3/√5) = 0.7236.
    for alpha, expected in [(0.72, [1, 0]), (0.73, [0, 1])]:
        spec = f"linucb:alpha={alpha},intercept=false,standardize=false"
        agent = deploy(spec, make_setup(2, features=1, center=np.array([9.0])))
        assert shares(teach(agent, [0], [1], np.array([[2.0]])), [3.0]).tolist() == expected


def test_ucb1_keeps_its_regret_bound():
    means, horizon = np.array([0.7, 0.5, 0.4, 0.2]), 20_000
    gaps = 0.7 - means[1:]
    bound = 8 * (math.log(horizon) / gaps).sum() + (1 + math.pi**2 / 3) * gaps.sum()
    runs = [
        run(deploy("ucb1", make_setup(4)), coin_scene(means, horizon, seed), seed + 100)
        for seed in range(10)
    ]
    regret = np.mean([(0.7 - each.expected).sum() for each in runs])
    assert 0 < regret < bound < horizon * (0.7 - means.mean())


def test_exp3_stays_finite_over_ten_million_steps():
    agent, scene = deploy("exp3:gamma=0.3", make_setup(3)), coin_scene([0.9, 0.5, 0.1], 500_000)
    for seed in range(20):
        assert np.isfinite(run(agent, scene, seed).expected).all()
    assert shares(agent) == approx([0.8, 0.1, 0.1])
    assert shares(agent, available=[False, True, True]) == approx([0, 0.85, 0.15])


def test_linucb_is_accurate_after_millions_of_updates():
    rng, size = np.random.default_rng(0), 500_000
    context = rng.standard_normal((size, 4)) * [1, 100, 0.01, 1]
    context[:, 3] = context[:, 0] + 1e-3 * context[:, 3]  # nearly the same feature twice
    rewards = rng.random(size) < 0.5 + 0.2 * np.tanh(context[:, 0])
    agent = deploy("linucb:standardize=false", make_setup(2, features=4))
    for _ in range(6):
        for twin in (0, 1):  # a tie is settled in full precision
            teach(agent, np.full(size, twin), rewards, context)
    x = np.column_stack([np.ones(size), context])
    inverse = np.linalg.inv(np.eye(5) + 6 * x.T @ x)
    for row in x[:5]:
        shares(agent, row[1:])
        assert agent.state.models.means[0] == approx(row @ inverse @ (6 * rewards @ x), rel=1e-7)
        assert agent.state.models.variances[0] == approx(row @ inverse @ row, rel=1e-7)
