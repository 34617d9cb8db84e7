"""The policies that are more than an index: robust, change-detecting, conservative and tree."""

import math

import numpy as np
import pytest
from pytest import approx

from ope.errors import PolicyError
from ope.policies.context_free import conservative_ucb, robust_ucb
from ope.policies.context_free.uct import default_levels
from ope.replay.online import Scene
from policies.driving import (
    clicks,
    coin_scene,
    deploy,
    make_setup,
    run,
    shares,
    teach,
    trace,
    with_record,
)

ROBUST = ["robust-ucb", "robust-ucb:estimator=median-of-means"]


def robust_indices(agent, step):
    out = np.empty(2)
    robust_ucb.indices(agent.state, step, out)
    return out


def test_truncated_mean():
    # The first seven give a centre of 10 and σ² = ½·2², and count as the centre. The second
    # action's rewards are then clipped to 10 + √2·√1, and left as they are.
    agent = with_record("robust-ucb", [10, 12, 10, 12, 10, 12, 10], [1e9, 9], binary=False)
    width = math.sqrt(2) * math.sqrt(2 * math.log(10))
    expected = 10 + width / math.sqrt(7), (19 + math.sqrt(2)) / 2 + width / math.sqrt(2)
    assert robust_indices(agent, 10) == approx(expected)


def test_median_of_means():
    # The groups' means are (1 + 15)/2, 2, 3, 4, 5, 6 and 1e9, with a median of 5.
    spec = "robust-ucb:estimator=median-of-means,scale=2,c=0.5"
    agent = with_record(spec, [1, 2, 3, 4, 5, 6, 1e9, 15], [7, -1e9, 8], binary=False)
    width = math.sqrt(2 * math.log(12))
    assert robust_indices(agent, 12) == approx([5 + width / math.sqrt(8), 7 + width / math.sqrt(3)])


def noisy_scene(steps=3000):
    means = np.tile([0.0, 0.5, 1.0], (steps, 1))
    return Scene(means, means + np.random.default_rng(0).standard_normal(means.shape))


@pytest.mark.parametrize("spec", ROBUST)
@pytest.mark.parametrize("outlier", [-1e12, 1e12])
@pytest.mark.parametrize("step", [0, 1, 2, 6, 7, 30])
def test_one_outlier_does_not_wreck_robust_ucb(spec, outlier, step):
    scene = noisy_scene()
    scene.rewards[step] = outlier
    setup = make_setup(3, binary=False, reward_range=(-1e12, 1e12))
    assert run(deploy(spec, setup), scene).expected[1000:].mean() > 0.95


@pytest.mark.parametrize("spec", ROBUST)
def test_robust_ucb_ignores_units_and_minds_costs(spec):
    scene = noisy_scene(500)
    costs = scene._replace(rewards=1000 - 64 * scene.rewards)
    plain = run(deploy(spec, make_setup(3, binary=False)), scene)
    costly = run(deploy(spec, make_setup(3, binary=False, cost=True)), costs)
    assert (plain.action == costly.action).all()


@pytest.mark.parametrize("spec", ROBUST)
def test_robust_ucb_finds_a_scale_when_most_rewards_are_zero(spec):
    scene = coin_scene([0.002, 0.02], 30_000)
    played = run(deploy(spec, make_setup(2)), scene._replace(rewards=80 * scene.rewards))
    assert played.action[10_000:].mean() > 0.8


@pytest.mark.parametrize(("threshold", "pulls"), [(11.0, 0), (11.2, 16)])
def test_a_change_is_declared_at_the_threshold(threshold, pulls):
    # Eight 1s and then eight 0s have a log likelihood ratio of 16 ln 2 = 11.09.
    agent = with_record(f"cd-ucb:threshold={threshold}", clicks(8, 16), [])
    assert agent.state.arms.pulls[0] == pulls


def test_cd_ucb_counts_time_from_the_change():
    # At t = 11: 1 + √(ln 11 / 9) = 1.516 < √(ln 11) = 1.549. At t = 9 it is 1.560 > 1.482.
    spec = "cd-ucb:threshold=5,c=1,explore=0.2"
    for pulls, expected in [(9, [0.1, 0.9]), (7, [0.9, 0.1])]:
        assert shares(with_record(spec, clicks(8, 16) + [1] * pulls, [0])) == approx(expected)


@pytest.mark.parametrize("delay", [0, 50])
def test_cd_ucb_restarts_soon_after_a_change_and_not_before(delay):
    agent = deploy("cd-ucb", make_setup(2, 20_000), delay)
    run(agent, coin_scene([0.6, 0.4], 10_000))
    assert agent.state.restarted[0] == 0
    run(agent, coin_scene([0.2, 0.4], 10_000, seed=1))
    assert 10_000 < agent.state.restarted[0] < 10_300


def test_conservative_ucb_earns_its_first_try():
    # The baseline always pays 1, so μ₀ ≤ 1, and a try may pay 0: 1 ≤ α·t first holds at t = 10.
    agent = deploy("conservative-ucb:baseline=a1,alpha=0.1", make_setup(2))
    assert run(agent, coin_scene([0, 1], 10)).action.tolist() == [1] * 9 + [0]


def test_conservative_bounds():
    # ln(2·2·√4 / 0.08) = ln 100 over three rewards: q = 100^(−1/3) after 1s, and 1 − q after 0s.
    state = with_record("conservative-ucb:baseline=a0,delta=0.08", [0] * 3, [1] * 3).state
    assert state.lower == approx([0, 100 ** (-1 / 3)])
    assert conservative_ucb.needed(state) == approx(0.9 * (1 - 100 ** (-1 / 3)))


@pytest.mark.parametrize("delay", [0, 40])
@pytest.mark.parametrize(
    ("low", "high", "cost"), [(0, 1, False), (5, 15, False), (-2, -1, False), (1, 3, True)]
)
def test_the_floor_holds_in_the_users_units(low, high, cost, delay):
    merit = np.array([0.1, 0.1, 0.1, 0.6, 0.9])
    coins = coin_scene(1 - merit if cost else merit, 6000)
    scene = Scene(*(low + (high - low) * part for part in coins[:2]))
    setup = make_setup(5, reward_range=(float(low), float(high)), cost=cost)
    sign, baseline = -1 if cost else 1, scene.means[0, 3]
    floor = np.arange(1, 6001) * (sign * baseline - 0.05 * abs(baseline))
    careful = run(deploy("conservative-ucb:baseline=a3,alpha=0.05", setup, delay), scene)
    assert (np.cumsum(sign * scene.means[0, careful.action]) >= floor).all()
    assert (careful.action[-500:] == 4).mean() > 0.9
    bold = run(deploy("kl-ucb", setup, delay), scene)
    assert (np.cumsum(sign * scene.means[0, bold.action]) < floor).any()


def test_steps_without_the_baseline_are_free():
    agent = deploy("conservative-ucb:baseline=a0", make_setup(3))
    run(agent, coin_scene([1, 0, 0], 50)._replace(available=np.array([[False, True, True]])))
    assert run(agent, coin_scene([1, 0, 0], 9)).action.tolist() == [0] * 9
    assert agent.state.played.tolist() == [9, 0, 0]


def test_a_warm_start_earns_no_credit_to_spend():
    agent = with_record("conservative-ucb:baseline=a0", clicks(500, 1000), [])
    assert shares(agent).tolist() == [1, 0]


def test_the_baseline_is_found_or_refused():
    def baseline(spec, *actions):
        setup = make_setup(3, actions=actions, draw_order=np.array([2, 0, 1], dtype=np.int32))
        return deploy(spec, setup).deployment.learner.baseline

    assert baseline("conservative-ucb", "a", "Control", "z") == "Control"
    assert baseline("conservative-ucb", "a", "b", "z") == "z"
    with pytest.raises(PolicyError, match="Did you mean 'blue'"):
        baseline("conservative-ucb:baseline=blu", "blue", "red", "green")


KINDS = {"kind": ("x", "y", "x", "y", "y")}


def test_uct():
    # Kind x has 3 of 4 and y 1 of 2: 0.75 + 0.2·√(ln 7 / 4) = 0.889 beats 0.5 + 0.2·√(ln 7 / 2) =
    # 0.697. Within x, 1 + 0.2·√(ln 5 / 3) beats 0 + 0.2·√(ln 5). Flat UCB would try the last.
    record = [1, 1, 1], [1], [0], [0], []
    agent = with_record("uct:c=0.2", *record, action_columns=KINDS)
    assert shares(agent).tolist() == [1, 0, 0, 0, 0]
    assert shares(agent, available=[False, True, False, True, True]).tolist() == [0, 0, 0, 0, 1]
    # Kind y leads from c = 0.25 / (√(ln 7 / 2) − √(ln 7 / 4)) = 0.865.
    assert shares(with_record("uct:c=0.86", *record, action_columns=KINDS))[4] == 0
    assert shares(with_record("uct:c=0.87", *record, action_columns=KINDS))[4] == 1


def test_uct_shares_ties_at_each_level():
    columns = KINDS | {"size": ("s", "s", "s", "s", "l")}
    agent = deploy("uct:levels=kind>size", make_setup(5, action_columns=columns))
    assert shares(agent) == approx([1 / 4, 1 / 8, 1 / 4, 1 / 8, 1 / 4])


def test_a_flat_tree_is_ucb():
    scene = coin_scene([0.3, 0.5, 0.4], 300)
    tree, flat = (trace(deploy(s, make_setup(3)), scene)[0] for s in ("uct:c=1", "ucb:c=1"))
    assert (tree == flat).all()


def test_the_default_levels_nest():
    ids = np.arange(36)
    columns = {"id": ids, "shelf": ids // 6, "aisle": ids // 18, "colour": ids % 3, "all": ids * 0}
    assert default_levels(columns, 36) == ["aisle", "shelf"]


def test_an_unknown_level_is_refused():
    with pytest.raises(PolicyError, match="Did you mean 'kind'"):
        deploy("uct:levels=kinds", make_setup(5, action_columns=KINDS))
    with pytest.raises(PolicyError, match="--action-table"):
        deploy("uct:levels=kind", make_setup(5))


def test_a_discounted_action_that_is_long_away_comes_back_untried():
    agent = teach(deploy("d-ucb:discount=0.5", make_setup(2)), [0] + [1] * 2000, [0] + [1] * 2000)
    assert shares(agent).tolist() == [1, 0]
