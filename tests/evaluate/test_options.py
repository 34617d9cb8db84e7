"""Options that are of the wrong kind, or that meet each other."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import ope
import ope_datasets
from reading import codes, run


@pytest.fixture(scope="module")
def log():
    return ope_datasets.generate("bernoulli:means=0.2|0.7", 2000)


@pytest.mark.parametrize(
    "option",
    [
        {"features": 3},
        {"action_features": 3},
        {"columns": 3},
        {"config": 3},
        {"scheduler": 3},
        {"cost": np.ones(2)},
        {"reward_model": Ridge},
        {"reward_model": StandardScaler()},
        {"reward_range": "1,100"},
        {"propensity": 1e-300},
        {"by": "reward"},
        {"by": "action"},
        {"unit": "action"},
        {"weight": "propensity", "propensity": "propensity"},
        {"time": "reward", "reward": "reward"},
    ],
)
def test_a_senseless_option_is_named(log, option):
    with pytest.raises(ope.SettingError, match="--" + next(iter(option)).replace("_", "-")):
        run(log, ["uniform"], **option)


def test_policies_may_come_from_a_generator(log):
    specs = ["fixed:action=0", "uniform"]
    assert run(log, iter(specs))["results"] == run(log, specs)["results"]


def test_a_breakdown_by_date_keeps_the_time_order(log):
    dated = log.with_columns(date=pl.date(2024, 6, 1 + pl.int_range(pl.len()) // 500))
    split = run(dated, ["ucb1"], by="date")
    assert split["settings"]["order"] == "time"
    assert split["results"] == [pytest.approx(row) for row in run(dated, ["ucb1"])["results"]]


def test_segments_that_are_an_outcome_are_flagged(log):
    odd = pl.int_range(pl.len()) % 2 == 1
    log = log.with_columns(odd=odd, bought=odd & (pl.col("reward") > 0))
    assert codes(run(log, ["uniform"], by="bought", features="none")) == {"suspect-feature"}
    assert not codes(run(log, ["uniform"], by="odd", features="none"))


def test_grids_may_share_a_point(log):
    report = ope.tune(log, ["fixed:action=0|1", "fixed:action=1"], jobs=1)
    assert report.results["policy"].unique().to_list() == ["fixed:action=1"]
    with pytest.raises(ope.PolicyError, match="Drop its label"):
        ope.tune(log, ["fixed:action=0|1,label=one"])


def test_the_largest_numbers_allowed_do_not_overflow(log):
    first = pl.int_range(pl.len()) == 0
    log = log.with_columns(
        reward=pl.when(first).then(1e30).otherwise("reward"),
        propensity=pl.when(first).then(1e-20).otherwise("propensity"),
        w=pl.when(first).then(1e20).otherwise(1.0),
    )
    assert run(log, ["uniform"], weight="w")["log"]["logged_value"] == pytest.approx(1e30)


@pytest.mark.parametrize("option", [{"reward_model": "gbm"}, {"benchmark": "best-model"}])
def test_a_model_without_named_features_is_said_to_be_the_mean(log, option):
    log = log.with_columns(x=np.random.default_rng(0).normal(size=len(log)))
    (note,) = run(log, ["uniform"], **option)["log"]["notes"]
    assert "--features" in note
    assert not run(log, ["uniform"], features="x", **option)["log"]["notes"]
