"""Further outcomes, scored in the same pass."""

import numpy as np
import polars as pl
import pytest

import ope
from reading import codes, holds, one, result, run

B = "fixed:action=b"


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 6000
    x = rng.normal(size=rows)
    chance = np.where(x > 0, 0.7, 0.4)
    b = rng.random(rows) < chance
    return pl.DataFrame(
        {
            "action": np.where(b, "b", "a"),
            "reward": (rng.random(rows) < 0.2 + 0.2 * b).astype(int),
            "propensity": np.where(b, chance, 1 - chance),
            "x": x,
            "fee": 1.0 + 2 * b,
            "minutes": 10 + x + b + rng.normal(size=rows),
            "w": rng.integers(1, 4, rows),
            "side": np.where(x > 0, "right", "left"),
        }
    )


@pytest.mark.parametrize(
    "options",
    [
        {"estimators": "ips"},
        {"estimators": "snips", "weight": "w"},
        {"estimators": "dr"},
        {"estimators": "sndr", "weight": "w", "by": "side"},
    ],
)
def test_an_outcome_is_scored_as_it_would_be_as_the_reward(log, options):
    options = {"features": "x", **options}
    together = run(log, [B, "uniform"], outcomes=["fee", "minutes"], **options)
    alone = run(log, [B, "uniform"], reward="minutes", **options)
    for policy in (B, "uniform"):
        row = one(together["outcomes"], outcome="minutes", policy=policy)
        wanted = result(alone, policy, options["estimators"]) | one(alone["lifts"], policy=policy)
        shared = row.keys() & wanted.keys()
        assert {key: row[key] for key in shared} == pytest.approx({x: wanted[x] for x in shared})
    assert together["results"] == run(log, [B, "uniform"], **options)["results"]


def test_snips_by_hand_with_missing_values(log):
    gappy = log.with_columns(pl.when(pl.int_range(pl.len()) % 10 > 0).then("minutes"))
    report = run(gappy, [B], outcomes="minutes", estimators="snips", features="none")
    known = gappy.drop_nulls()
    own = known.filter(action="b")
    (row,) = report["outcomes"]
    assert row["value"] == pytest.approx(np.average(own["minutes"], weights=1 / own["propensity"]))
    assert row["logged_value"] == pytest.approx(known["minutes"].mean())
    assert row["missing"] == 600 and report["log"]["rows"] == 6000
    message = one(report["warnings"], code="missing-outcome")["message"]
    assert "'minutes' is missing in 600 rows" in message


def test_a_guardrail_cannot_pass_on_an_outcome_that_one_action_lacks(log):
    hidden = (pl.col("action") == "b") & (pl.col("minutes") > 12)
    gappy = log.with_columns(pl.when(~hidden).then("minutes"))
    gate = run(gappy, [B], guardrails="minutes<=+4%", features="none")["gate"]
    assert gate["checks"][0]["status"] == "passed"  # in truth it rises by 4.3%
    assert (gate["status"], gate["blocked_by"]) == ("undecided", ["missing-outcome"])


@pytest.mark.parametrize("horizon", ["exact", "log"])
def test_a_learner_pays_for_what_it_plays(log, horizon):
    report = run(log, ["ucb1"], outcomes="fee", features="none", horizon=horizon)
    plain = run(log, ["ucb1"], features="none", horizon=horizon)
    assert report["results"] == plain["results"]
    fee = 1 + 2 * np.mean(report["curves"][0]["shares"]["b"])
    (row,) = report["outcomes"]
    assert row["value"] == pytest.approx(fee, abs=0.02) and holds(row, fee)


@pytest.mark.parametrize("horizon", ["exact", "log"])
def test_what_luck_teaches_a_learner_is_in_its_outcomes_interval(horizon):
    """The actions tie, so by symmetry it pays 2; on any one log it favours the lucky action."""
    held = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        action = rng.integers(2, size=2000)
        frame = pl.DataFrame(
            {"action": action, "reward": rng.integers(2, size=2000), "fee": 1 + 2 * action}
        )
        report = run(frame, ["ucb1"], outcomes="fee", propensity=0.5, horizon=horizon, holdout=0)
        held += holds(report["outcomes"][0], 2)
    assert held >= 10


def test_an_outcome_is_never_a_feature(log):
    report = run(log, [B], outcomes="fee,minutes")
    assert not {"fee", "minutes"} & set(report["log"]["features"])
    assert "suspect-feature" not in codes(report)
    with pytest.raises(ope.SettingError, match="'fee' is an outcome"):
        run(log, [B], outcomes="fee", features="x,fee")


def test_choices_without_support_leave_an_outcome_open_too(log):
    forced = log.with_columns(
        propensity=pl.when(pl.col("x") > 1).then(1.0).otherwise("propensity")
    ).filter((pl.col("x") <= 1) | (pl.col("action") == "a"))
    share = (forced["x"] > 1).mean()
    for estimator in ("snips", "dr"):
        report = run(forced, [B], outcomes="fee", features="none", estimators=estimator)
        assert holds(report["outcomes"][0], 3 - 2 * share)


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["1", "oops"], r"'oops' at .*row 2.*--drop-invalid"), ([None, ""], "no value in any row")],
)
def test_what_is_no_number_is_refused(log, cells, message):
    with pytest.raises(ope.LogError, match=message):
        run(log.with_columns(fee=pl.Series(cells * 3000)), [B], outcomes="fee")


@pytest.mark.parametrize("role", ["action", "propensity"])
def test_an_outcome_that_has_another_role_is_refused_as_that(log, role):
    with pytest.raises(ope.SettingError, match=f"'{role}' is the {role}, so it cannot be an"):
        ope.evaluate(log, [B], outcomes=role)
