"""Bounds under hidden confounding, against linear programs and logs whose truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog
from scipy.stats import norm

import ope
from reading import one, result, run

A, B = "fixed:action=a", "fixed:action=b"


def bounds(log, policies, factor, **options):
    report = run(log, policies, sensitivity=factor, **{"features": "none", **options})
    return report["sensitivity"][0]


def program(log, coefficients, factor, cells):
    """The least and most of Σ c·w·r over Tan's weights w, with Σ |c|·w as it was in each cell."""
    odds, reward = 1 / log["propensity"].to_numpy() - 1, log["reward"].to_numpy()
    kept = np.array([np.abs(coefficients) * (cells == cell) for cell in np.unique(cells)])
    box = np.column_stack([1 + odds / factor, 1 + odds * factor])
    return [
        sign
        * linprog(sign * coefficients * reward, A_eq=kept, b_eq=kept @ (1 + odds), bounds=box).fun
        for sign in (1, -1)
    ]


def small(seed, rewards="tied", rows=60):
    rng = np.random.default_rng(seed)
    drawn = {
        "tied": rng.choice([0.0, 1, 3, 7], rows),
        "rare": 1.0 * (np.arange(rows) % 15 == 0),
        "smooth": rng.normal(size=rows),
    }
    columns = {f"p_{x}": p for x, p in zip("abc", rng.dirichlet([1] * 3, rows).T, strict=True)}
    return pl.DataFrame(columns).with_columns(
        action=rng.choice(list("abc"), rows),
        reward=drawn[rewards],
        propensity=rng.uniform(0.2, 0.5, rows),
        w=rng.uniform(0.5, 3, rows),
        x=rng.integers(2, size=rows),
        new=rng.choice(list("abc"), rows),
    )


def chances(log):
    return np.array([row[f"p_{row['action']}"] for row in log.iter_rows(named=True)])


@pytest.mark.parametrize("estimator", ["ips", "snips"])
@pytest.mark.parametrize("rewards", ["tied", "rare", "smooth"])
@pytest.mark.parametrize(("seed", "factor"), [(0, 1.3), (1, 2), (2, 9)])
def test_a_weighted_stochastic_policy_matches_the_program(estimator, rewards, seed, factor):
    log = small(seed, rewards)
    weights = chances(log) * log["w"].to_numpy()
    size = log["w"].sum() if estimator == "ips" else (weights / log["propensity"].to_numpy()).sum()
    expected = program(log, weights / size, factor, log["action"].to_numpy())
    found = bounds(log, ["column:probabilities=p_*"], factor, estimators=estimator, weight="w")
    assert [found["value_low"], found["value_high"]] == pytest.approx(expected)
    logged = np.average(log["reward"], weights=log["w"])
    assert [found["low"] + logged, found["high"] + logged] == pytest.approx(expected)


def test_named_features_are_balanced_as_well():
    log = small(3, "smooth")
    cells = (log["action"] + log["x"].cast(str)).to_numpy()
    expected = program(log, np.full(len(log), 1 / 3 / len(log)), 2, cells)
    found = bounds(log, ["uniform"], 2, estimators="ips", features="x")
    assert [found["value_low"], found["value_high"]] == pytest.approx(expected)


def test_a_lift_over_a_policy_is_bounded_directly():
    log = small(4, "smooth")
    gap = (log["new"] == log["action"]).to_numpy() - chances(log)
    cells = np.char.add(log["action"].to_numpy().astype(str), np.sign(gap).astype(str))
    policies = ["column:action=new", "column:probabilities=p_*,label=old"]
    report = run(log, policies, sensitivity=2, against="old", estimators="ips", features="none")
    new, old = report["sensitivity"]
    assert (new["against"], old["against"]) == ("old", "logged")
    assert [new["low"], new["high"]] == pytest.approx(program(log, gap / len(log), 2, cells))
    assert new["low"] > new["value_low"] - old["value_high"]


def test_equal_policies_differ_by_nothing():
    found = bounds(small(5), [A, f"{A},label=same"], 5, against="same")
    assert (found["low"], found["high"], found["breaks_at"], found["finding"]) == (0, 0, 1, None)


@pytest.fixture(scope="module")
def textbook():
    rewards = np.r_[np.repeat([0.0, 1, 3, 7], [1200, 900, 600, 300]), np.tile([0, 1.0], 3500)]
    action = np.repeat(["a", "b"], [3000, 7000])
    propensity = np.where(action == "a", 0.3, 0.7)
    log = pl.DataFrame({"action": action, "reward": rewards, "propensity": propensity})
    return log.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("options", [{}, {"estimators": "ips"}, {"propensity": "estimate"}])
def test_a_case_worked_by_hand(textbook, options):
    # Q = 3 and 0 give E[H] = 2.8 and 0.8, which stand for the 70% who got another action.
    found = bounds(textbook, [A], 2, **options)
    assert [found["value_low"], found["value_high"]] == pytest.approx([1.04, 2.44], abs=0.005)


def test_without_limit_the_others_may_have_earned_anything(textbook):
    found = bounds(textbook, [A], 1e300, estimators="snips")
    assert [found["value_low"], found["value_high"]] == pytest.approx([0.48, 0.48 + 0.7 * 7])


@pytest.mark.parametrize("estimator", ["ips", "snips", "dr", "switch-dr"])
@pytest.mark.parametrize("features", ["none", "p_a,x"])
def test_at_one_they_are_the_plain_estimates(estimator, features):
    report = run(small(6, rows=600), [A], sensitivity=1, estimators=estimator, features=features)
    (found,), (lift,), plain = report["sensitivity"], report["lifts"], result(report, A, estimator)
    assert found["value_low"] == found["value_high"] == pytest.approx(plain["value"])
    assert found["low"] == found["high"] == pytest.approx(lift["difference"])
    for end in ("low", "high"):
        assert found[f"value_interval_{end}"] == pytest.approx(plain[f"value_{end}"])
        assert found[f"interval_{end}"] == pytest.approx(lift[end])


@pytest.mark.parametrize(
    ("sign", "cost", "finding"),
    [(1, False, "better"), (-1, False, "worse"), (1, True, "worse"), (-1, True, "better")],
)
def test_the_interval_reaches_zero_where_the_finding_breaks(textbook, sign, cost, finding):
    log = textbook.with_columns(pl.col("reward") * sign)
    first = bounds(log, [A], 1.1, cost=cost)
    assert (first["finding"], first["sure"]) == (finding, True)
    before, after = (bounds(log, [A], first["breaks_at"] * x, cost=cost) for x in (0.99, 1.01))
    assert before["sure"]
    assert before["interval_low"] * before["interval_high"] > 0
    assert not after["sure"]
    assert after["interval_low"] < 0 < after["interval_high"]


def test_a_finding_may_never_break(textbook):
    # Even if b would have earned 1 from all who got a, it is worth 0.65 against the logged 0.83.
    found = bounds(textbook, [B], 2)
    assert (found["finding"], found["sure"], found["breaks_at"]) == ("worse", True, None)


def confounded(seed, rows=20_000):
    """The worst case at Λ = 2. The actions earn the same, so either is worth the mean reward."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, rows))
    nominal = 1 / (1 + np.exp(-0.5 * x))
    # Rows that did not get a are twice as often in the lowest third, and half as often above it.
    took = rng.random(rows) < nominal
    low = rng.random(rows) < np.where(took, 1 / 3, 2 / 3)
    rank = np.where(low, norm.cdf(noise) / 3, (1 + 2 * norm.cdf(noise)) / 3)
    earned = 2 * x + norm.ppf(rank) * (1.5 + np.tanh(x))
    log = pl.DataFrame({"x": x, "action": np.where(took, "a", "b"), "reward": earned})
    return log.with_columns(propensity=np.where(took, nominal, 1 - nominal))


def test_the_bounds_just_hold_the_truth_of_a_confounded_log():
    log = confounded(0)
    truth = log["reward"].mean()
    plain, found = (bounds(log, [A], factor, features="x") for factor in (1, 2))
    assert plain["value_interval_low"] > truth + 0.2
    assert found["value_interval_low"] < truth
    assert found["value_low"] == pytest.approx(truth, abs=0.04)
    # With the feature unnamed the quantiles are poorer, and the bounds only wider.
    assert bounds(log, [A], 2)["value_low"] < found["value_low"]


def test_quantiles_follow_a_spread_that_varies():
    rng, rows = np.random.default_rng(1), 20_000
    x = rng.random(rows)
    log = pl.DataFrame({"x": x, "action": rng.choice(["a", "b"], rows)})
    log = log.with_columns(reward=rng.normal(size=rows) * x**3, propensity=0.5)
    found = bounds(log, ["uniform"], 4, features="x")
    sharp = 0.5 * (4 - 1 / 4) * norm.pdf(norm.ppf(0.8)) / 4  # as E x³ = 1/4
    assert (found["value_high"] - found["value_low"]) / 2 == pytest.approx(sharp, rel=0.04)


def test_copies_within_a_unit_narrow_nothing(textbook):
    log = textbook.head(2000).with_row_index("user")
    once, fourfold = (bounds(pl.concat([log] * n), [A], 2, unit="user") for n in (1, 4))
    for key in ("value_low", "value_high", "interval_low", "interval_high"):
        assert fourfold[key] == pytest.approx(once[key], abs=0.005)


def test_choices_without_support_may_earn_anything(textbook):
    barred = pl.DataFrame({"action": "b", "reward": [0.0, 1] * 5000, "propensity": 1.0})
    found = bounds(pl.concat([textbook, barred]), [A], 2)
    assert found["unsupported"] == pytest.approx(0.5)
    assert 1.04 / 2 - 0.1 < found["value_interval_low"] < 1.04 / 2
    assert (2.44 + 7) / 2 < found["value_interval_high"] < (2.44 + 7) / 2 + 0.15
    half = textbook.with_columns(new=pl.Series(["a", "z"] * 5000))
    never = bounds(half, ["column:action=new"], 2)
    assert [never["value_low"], never["value_high"]] == pytest.approx([0.52, 4.72], abs=0.08)


def test_an_action_that_is_alone_on_offer_cannot_be_confounded(textbook):
    alone = pl.DataFrame({"action": "b", "reward": [0.0, 1] * 5000, "propensity": 1.0})
    offers = [["a", "b"]] * 10_000 + [["b"]] * 10_000
    log = pl.concat([textbook, alone]).with_columns(offer=pl.Series(offers))
    found = bounds(log, [A], 2, available="offer", estimators="snips")
    assert [found["value_low"], found["value_high"]] == pytest.approx([1.54 / 2, 2.94 / 2])


def test_a_click_that_was_not_seen_weighs_more(textbook):
    log = textbook.with_columns(reward=(pl.col("action") == "b") & (pl.int_range(pl.len()) < 50))
    plain, found = (bounds(log, [A], x, estimators="snips") for x in (1, 3))
    assert found["value_high"] == 0
    assert found["value_interval_high"] == pytest.approx(3 * plain["value_interval_high"])


@pytest.mark.parametrize("factor", [0.5, "much", float("nan"), float("inf"), True])
def test_a_bad_factor_is_refused_before_the_log_is_read(factor):
    with pytest.raises(ope.OpeError, match=r"as in --sensitivity 1\.5"):
        run("absent.csv", [A], sensitivity=factor)


def test_it_needs_a_fixed_policy_and_propensities(textbook):
    with pytest.raises(ope.OpeError, match=r"ucb1 learns\. Add one, as in -p uniform"):
        run("absent.csv", ["ucb1"], sensitivity=2)
    with pytest.raises(ope.OpeError, match="as in --propensity estimate --sensitivity"):
        run(textbook.drop("propensity"), [A], sensitivity=2, estimators="dm")


def test_the_report_says_it_in_words(textbook, tmp_path):
    report = ope.evaluate(textbook, [A, "ucb1"], sensitivity=1.2, horizon="exact", jobs=1)
    assert [row["policy"] for row in report.to_dict()["sensitivity"]] == [A]
    report.save(tmp_path / "report.json")
    text = " ".join(ope.load_report(tmp_path / "report.json").to_text().split())
    assert f"{A} is significantly better than the logged policy until Λ = " in text
    assert "Learners get no bounds (ucb1)" in text


def test_it_is_suggested_where_propensities_are_estimates(textbook):
    report = ope.evaluate(textbook, [A], propensity="estimate", features="none", jobs=1)
    assert "--sensitivity 1.5" in " ".join(report.to_text().split())
    given = run(textbook, [A], propensity="estimate", features="none", sensitivity=2)
    assert "--sensitivity" not in one(given["warnings"], code="estimated-propensity")["message"]
