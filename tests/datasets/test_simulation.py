import json

import numpy as np
import pytest

import ope_datasets as data
from ope.errors import OpeError


class Certain(data.World):
    actions = ("bad", "good")

    def draw(self, progress, rng):
        means = np.tile([0.0, 1.0], (len(progress), 1))
        return data.Scene(means, means)


def column(simulation, name):
    return simulation.results[name].to_list()


def test_fixed_policies_match_a_hand_calculation():
    result = data.simulate(data.Bernoulli([0.2, 0.6]), ["uniform", "fixed:action=0"], 250)
    assert column(result, "value") == pytest.approx([0.4, 0.2])
    assert column(result, "regret") == pytest.approx([50, 100])
    assert result.best_action_value == pytest.approx(0.6)
    curve = result.curves["uniform"]
    assert curve.regret == pytest.approx(0.2 * curve.steps)


def test_cost_turns_the_benchmark_and_the_learner_round():
    result = data.simulate(Certain(), ["uniform", "epsilon-greedy:epsilon=0"], 100, cost=True)
    assert result.best_action_value == 0
    assert column(result, "regret") == pytest.approx([50, 1], abs=0.1)


def test_the_oracle_follows_a_switch_and_the_best_action_does_not():
    result = data.simulate(data.Drifting((0.8, 0.2)), "uniform", 100, replicates=1)
    assert column(result, "regret") == pytest.approx([0], abs=1e-9)
    assert column(result, "oracle_regret") == pytest.approx([30])
    assert json.loads(json.dumps(result.to_dict()))["results"][0]["value_se"] is None


def test_the_benchmark_takes_the_best_action_on_offer():
    world = data.Bernoulli([0.2, 0.6], availability=0.5)
    result = data.simulate(world, "fixed:action=1", 2000)
    assert result.best_action_value == pytest.approx(0.2 + 0.4 * (0.5 + 0.25 / 2), abs=0.003)
    assert column(result, "regret") == pytest.approx([0], abs=1e-9)


@pytest.mark.parametrize("late", [{"delay": 40}, {"batch": 40}])
def test_nothing_is_learnt_before_the_feedback_comes(late):
    result = data.simulate(Certain(), "exp3:gamma=0.5", 40, replicates=3, **late)
    assert column(result, "value") == pytest.approx([0.5])
    assert column(data.simulate(Certain(), "exp3:gamma=0.5", 40), "value")[0] > 0.6


def test_context_pays():
    def by_sign(frame):
        return np.where(frame["x0"].to_numpy() > 0, "1", "0")

    world = data.Classification([[-1.0], [1.0]], [0, 1])
    linucb, rule = column(data.simulate(world, ["linucb", by_sign], 300, replicates=4), "value")
    assert linucb > 0.95
    assert rule == 1


def test_numbers_depend_on_neither_threads_nor_other_policies():
    one = data.simulate("logistic:users=5", ["exp3"], 300, replicates=6, jobs=1)
    other = data.simulate("logistic:users=5", ["ucb1", "exp3"], 300, replicates=6, jobs=3)
    assert one.values["exp3"].tolist() == other.values["exp3"].tolist()
    assert len(set(one.values["exp3"])) == 6


def test_a_run_carries_on_across_scenes():
    world = data.Catalogue(1000)
    result = data.simulate(world, "uniform", 1500, replicates=2)
    assert column(result, "value") == pytest.approx([np.mean(world.means)])


@pytest.mark.parametrize(
    "bad",
    [
        {"horizon": 0},
        {"horizon": 10**9},
        {"replicates": 1.5},
        {"delay": -1},
        {"jobs": 0},
        {"reward_range": (1, 0)},
        {"policies": []},
        {"policies": ["fixed:action=9"]},
    ],
)
def test_bad_arguments_are_refused(bad):
    with pytest.raises(OpeError):
        data.simulate("bernoulli", **{"policies": ["ucb1"], "horizon": 10} | bad)
