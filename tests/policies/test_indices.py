"""Each context-free index against a hand calculation, or against scipy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, special, stats

from ope.policies.context_free import bayesian, kl_ucb, moss, ucb, variance_ucb
from ope.policies.context_free.beta_quantile import upper_quantile
from ope.policies.context_free.divergence import entropy, upper_bound
from ope.policies.drifting import forgetting, kalman_ucb
from policies.driving import (
    clicks,
    coin_scene,
    deploy,
    make_setup,
    rich_scene,
    shares,
    teach,
    trace,
    with_record,
)

RECORD = [0.6] * 100, [0.55] * 10, [0.4] * 2


def scores(indices, agent, *arguments):
    out = np.empty(agent.deployment.setup.n_actions)
    indices(agent.state, *arguments, out)
    return out


def one_by_one(indices, agent, step):
    """An action that is alone on offer cannot be skipped."""
    offers = np.eye(agent.deployment.setup.n_actions, dtype=bool)
    return [scores(indices, agent, step, offer)[offer][0] for offer in offers]


def test_ucb1():
    agent = with_record("ucb1", *RECORD, [])
    assert scores(ucb.indices, agent, 112) == approx([0.9072, 1.5214, 2.5722, math.inf], abs=1e-4)
    assert shares(agent, available=[True, True, True, False]).tolist() == [0, 0, 1, 0]


def test_ucb():
    # ln 112 = 4.7185, so the bonuses are ½·√0.047185, ½·√0.47185 and ½·√2.35925.
    agent = with_record("ucb:c=0.5", *RECORD)
    assert scores(ucb.indices, agent, 112) == approx([0.7086, 0.8935, 1.1680], abs=1e-4)


def test_epsilon_greedy():
    assert shares(with_record("epsilon-greedy:epsilon=0.3", *RECORD)) == approx([0.8, 0.1, 0.1])
    assert shares(with_record("epsilon-greedy:epsilon=0.3", [1], [], [])) == approx(
        [0.1, 0.45, 0.45]
    )
    # At step 113, ε = 0.6 · 11.3 / 113 = 0.06.
    decaying = with_record("epsilon-greedy:epsilon=0.6,decay=11.3", *RECORD)
    assert shares(decaying) == approx([0.96, 0.02, 0.02])


def test_exp3():
    # One reward of 1 at probability ½: the log-weight is 0.2·1 / (2·½), and e^0.2 = 1.2214.
    first = 0.8 * 1.221403 / 2.221403 + 0.1
    assert shares(with_record("exp3:gamma=0.2", [1], [])) == approx([first, 1 - first])
    # √(10 ln 10 / (1.71828 · 1000))
    assert deploy("exp3", make_setup(10)).deployment.learner.gamma == approx(0.11576, abs=1e-5)


def test_ucb_tuned():
    # ln 1000 = 6.9078. First: V = 0.09, √(2·6.9078/900) = 0.1239, √(6.9078/900 · 0.2139) = 0.0405.
    # Second: the cap of ¼ holds, and √(6.9078/100 · ¼) = 0.1314.
    agent = with_record("ucb-tuned", clicks(90, 900), clicks(50, 100), [])
    found = scores(variance_ucb.tuned_indices, agent, 1000)
    assert found == approx([0.1405, 0.6314, math.inf], abs=1e-4)


def test_ucb_v():
    # ζ ln t / N = 1.2·6.9078/100 = 0.082893. √(2·0.09·0.082893) = 0.12215, and 3c of it 0.12434.
    agent = with_record("ucb-v:c=0.5", clicks(10, 100), [0.5] * 100, [])
    found = scores(variance_ucb.bernstein_indices, agent, 1000)
    assert found == approx([0.3465, 0.6243, math.inf], abs=1e-4)


def test_kl_ucb():
    # KL(0, q) = −ln(1 − q) gives 1 − t^(−1/N).
    # KL(½, q) = −½ ln 4q(1 − q) gives ½ + ½√(1 − t^(−2/N)).
    record = clicks(0, 2), clicks(2, 4), clicks(3, 3)
    found = one_by_one(kl_ucb.leading_indices, with_record("kl-ucb", *record), 100)
    assert found == approx([0.9, 0.5 + 0.5 * math.sqrt(0.9), 1.0])
    found = one_by_one(kl_ucb.leading_indices, with_record("kl-ucb:c=2", *record), 100)
    assert found[0] == approx(1 - 1 / (10 * math.log(100)))


def kl_bound(mean, allowed):
    def excess(q):
        return special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q) - allowed

    top = 1 - 1e-15
    return optimize.brentq(excess, mean, top, xtol=1e-15) if mean < top and excess(top) > 0 else 1


@given(st.floats(0, 1), st.floats(-8, 2))
def test_the_divergence_is_inverted(mean, exponent):
    exact = kl_bound(mean, 10**exponent)
    found = upper_bound(mean, entropy(mean), 10**exponent)
    assert found == approx(exact, abs=1e-6 * (exact - mean) + 1e-11)


def test_moss():
    # T/K = 100: √(ln 25 / 4) = 0.8971, and no bonus from 100 pulls on.
    agent = with_record("moss", clicks(1, 4), clicks(60, 150), [], horizon=300)
    assert scores(moss.indices, agent) == approx([1.1471, 0.4, math.inf], abs=1e-4)


def test_bayes_ucb_on_clicks():
    # Beta(1, 2) has the tail (1 − x)², Beta(2, 1) the tail 1 − x², and Beta(1, 1) is uniform.
    found = one_by_one(bayesian.leading_indices, with_record("bayes-ucb", [0], [1], []), 100)
    assert found == approx([0.9, math.sqrt(0.99), 0.99], abs=1e-5)


def test_bayes_ucb_on_amounts():
    # With the imagined 0 and 1: n = 4, m = 0.4, v = 0.14. Student's t(4) has 3.7469 at 0.99.
    agent = with_record("bayes-ucb", [0.2, 0.4], binary=False)
    found = one_by_one(bayesian.leading_indices, agent, 100)
    assert found == approx([0.4 + 3.7469 * math.sqrt(0.14 / 4)], abs=1e-4)


@given(st.floats(0, 7), st.floats(0, 7), st.floats(0, 1))
def test_beta_quantiles_match_scipy(log_a, log_b, lateness):
    a, b = 10**log_a, 10**log_b
    step = max(2, a + b - 2) * 100**lateness  # no action has more pulls than there were steps
    exact = stats.beta.isf(1 / step, a, b)
    found = upper_quantile(a, b, math.log(step))[0]
    assert found == approx(exact, abs=1e-4 * stats.beta.std(a, b) + 1e-15)


def plain_index(name, rewards, step):
    if name == "kl-ucb":
        return kl_bound(np.mean(rewards), math.log(step) / len(rewards)) if rewards else math.inf
    both, tail = np.array([*rewards, 0, 1]), 1 / max(step, 2)
    if name == "clicks":
        return stats.beta.isf(tail, both.sum(), (1 - both).sum())
    return both.mean() - special.stdtrit(len(both), tail) * both.std() / math.sqrt(len(both))


@pytest.mark.parametrize("name", ["kl-ucb", "clicks", "amounts"])
def test_skipping_actions_never_loses_the_leader(name):
    scene = rich_scene(600, 6, 0, 0, availability=0.8)
    if name != "amounts":
        scene = scene._replace(rewards=coin_scene(scene.means, 600).rewards)
    spec = "kl-ucb" if name == "kl-ucb" else "bayes-ucb"
    found, actions = trace(deploy(spec, make_setup(6, binary=name != "amounts")), scene)
    history = [[] for _ in range(6)]
    for t, action in enumerate(actions):
        indices = np.array([plain_index(name, rewards, t + 1) for rewards in history])
        indices[~scene.available[t]] = -1
        assert (indices[found[t] > 0] >= indices.max() - 1e-5).all()
        assert (found[t][indices == indices.max()] > 0).all()
        history[action].append(scene.rewards[t, action])


def thompson_share(agent):
    rng = np.random.default_rng(0)
    return np.mean([shares(agent, rng=rng)[0] for _ in range(3000)])


def test_thompson_on_clicks():
    # P(Beta(2, 1) > Beta(1, 2)) = ∫ 2x·(2x − x²) dx = 5/6.
    assert thompson_share(with_record("thompson", [1], [0])) == approx(5 / 6, abs=0.025)


def test_thompson_on_amounts():
    # The second action is known to pay 0.2. The first is 0.4 + √(0.14/4)·t(4), as above.
    agent = with_record("thompson", [0.2, 0.4], [0.2] * 100_000, binary=False)
    assert thompson_share(agent) == approx(stats.t.cdf(0.2 / math.sqrt(0.035), 4), abs=0.025)


def test_sliding_window():
    # The window holds the last four: 1 of 1, 1 of 3, and nothing. ln 4 = 1.3863.
    agent = deploy("sw-ucb:window=4,c=1", make_setup(3))
    teach(agent, [2, 0, 0, 1, 1, 1], [1, 0, 1, 1, 0, 0])
    assert scores(ucb.indices, agent, 4) == approx([2.1774, 1.0131, math.inf], abs=1e-4)


def test_sliding_window_stops_its_clock():
    # 1 + √(ln 10 / 8) = 1.536 beats √(ln 10 / 2) = 1.073. With ln 5011 they would be 2.03 and 2.06.
    agent = with_record("sw-ucb:window=10,c=1", [1] * 5008, [0, 0])
    assert shares(agent).tolist() == [1, 0]


def test_discounting():
    # The weights are ¼, ½ and 1: N = ¾ with mean ⅓, and N = 1 with mean 1. ln 1.75 = 0.5596.
    agent = with_record("d-ucb:discount=0.5,c=1", [1, 0], [1], [])
    found = scores(forgetting.discounted_indices, agent)
    assert found == approx([1.1971, 1.7481, math.inf], abs=1e-4)


def test_kalman():
    # noise² = drift² = ¼. After 1: P = ¼, and a step on, ½. The gain is ⅔, so 0 leaves a mean of ⅓
    # with P = ⅙. The other action's turn makes that 5/12.
    agent = with_record("kalman-ucb:drift=0.5,noise=0.5,c=2", [1, 0], [0.3], [])
    found = scores(kalman_ucb.indices, agent)
    assert found == approx([1 / 3 + 2 * math.sqrt(5 / 12), 1.3, math.inf])
