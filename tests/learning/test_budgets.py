"""Costs and budgets."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import ope
from ope.policies.saved.budget import Margin, Upgrades
from ope.settings.costs import read_costs
from ope.settings.run import Settings

COSTS = {"a": 0.0, "b": 0.1, "c": 0.25}


def spend(rows):
    return rows["action"].replace_strict(COSTS).sum()


@pytest.mark.parametrize("budget", [12, 20, 35, 1000])
def test_the_allocation_is_that_of_a_linear_program(budget):
    rng, costs = np.random.default_rng(budget), np.array([0.5, 0.0, 2.0, 1.0, 1.0])
    values, allowed = rng.normal(size=(30, 5)) + costs, rng.random((30, 5)) < 0.7
    allowed[:, 1] |= ~allowed[:, 0]
    upgrades = Upgrades.of(values, allowed, costs)
    chances = Margin.of(upgrades.demand(costs, np.ones(30)), budget).probabilities(upgrades, 5)
    each_row, bounds = np.kron(np.eye(30), np.ones(5)), [(0, x) for x in allowed.ravel() * 1]
    best = linprog(-values.ravel(), [np.tile(costs, 30)], [budget], each_row, np.ones(30), bounds)
    assert (chances * values).sum() == pytest.approx(-best.fun, rel=1e-4)
    assert (chances @ costs).sum() <= budget * (1 + 1e-9) and not chances[~allowed].any()


@pytest.mark.parametrize("cost", [False, True])
def test_evaluate_nets_out_the_costs(shop, cost):
    log, options = shop[1], {"policies": ["fixed:action=c", "uniform"], "cost": cost}
    shift = pl.col("action").replace_strict(COSTS) * (1 if cost else -1)
    by_hand = ope.evaluate(log.with_columns(pl.col("reward") + shift), **options)
    net = ope.evaluate(log, action_cost="B=0.1, c = 0.25", outcomes="reward", **options)
    for column in ("value", "value_low", "regret"):
        assert net.results[column].to_list() == pytest.approx(by_hand.results[column].to_list())
    assert net.outcomes["logged_value"][0] == pytest.approx(log["reward"].mean())


def test_costs_do_not_hide_that_clicks_are_rare(shop):
    log = shop[1].with_columns(reward=(pl.int_range(pl.len()) % 100 == 0) * 1)
    report = ope.evaluate(log, ["fixed:action=a"], action_cost="b=0.01", features="none")
    assert "few-events" in [each.code for each in report.warnings]


def test_a_cost_changes_what_is_worth_doing(learn, shop):
    assert "c" not in learn(shop[1], action_cost="c=1").apply(shop[0])["action"]


def test_the_gain_curve_is_near_the_truth(priced):
    learning = priced.report.to_dict()["learning"]
    assert learning["spend"] == pytest.approx(200)
    x, likes = np.linspace(0, 1, 3000), np.arange(3000) % 2
    truth = np.column_stack([0.2 + 0 * x, x - 0.1, 0.9 * likes - 0.25])
    costs = np.array(list(COSTS.values()))
    upgrades = Upgrades.of(truth, np.ones(truth.shape, bool), costs)
    for point in learning["gain_curve"][4::4]:
        margin = Margin.of(upgrades.demand(costs, np.ones(3000)), point["spend"])
        gain = (margin.probabilities(upgrades, 3) * truth).sum() - 600
        assert abs(point["gain"] - gain) < 1.5 * (point["gain_high"] - point["gain"])


@pytest.mark.parametrize("model", ["linear", "tree:depth=2", "auto"])
def test_apply_spends_a_binding_budget(learn, shop, model):
    features = {"features": "z"} if model == "auto" else {}  # which leaves one action, part-paid
    policy = learn(shop[1], model, action_cost=COSTS, budget=200, **features)
    assert 199.7 <= spend(policy.apply(shop[0])) <= 200 + 1e-9
    assert 19.7 <= spend(policy.apply(shop[0].head(300))) <= 20 + 1e-9  # as much for each row
    for seed in range(3):
        assert 79.7 <= spend(policy.apply(shop[0], budget=80, explore=0.1, seed=seed)) <= 80 + 1e-9


def test_propensities_at_the_margin_of_a_budget_are_true(learn, shop):
    policy = learn(shop[1], action_cost=COSTS, budget=100, features="none")
    rows = policy.apply(pl.concat([shop[0]] * 10), explore=0.1)
    for (_, propensity), own in rows.group_by("action", "propensity"):
        assert len(own) / len(rows) == pytest.approx(propensity, abs=0.005)


def test_a_budget_that_cannot_be_kept_is_refused(priced, tree, shop):
    with pytest.raises(ope.SettingError, match="or lower --explore"):
        priced.apply(shop[0], budget=1, explore=0.5)
    with pytest.raises(ope.SettingError, match="--action-cost"):
        tree.apply(shop[0], budget=10)
    with pytest.raises(ope.SettingError, match="Only a tree"):
        priced.to_sql()


labels = st.text(min_size=1).filter(lambda text: text.strip())


@given(st.dictionaries(labels, st.floats(0, 1e9), min_size=1, max_size=4))
def test_costs_read_back(costs):
    assert read_costs(Settings(action_cost=costs).action_cost) == costs


@given(st.text('ab=,". 1-e'))
def test_any_text_gives_costs_or_a_clear_error(text):
    with suppress(ope.SettingError):
        assert all(
            cost >= 0 for cost in read_costs(Settings(action_cost=text).action_cost).values()
        )
