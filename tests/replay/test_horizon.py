import numpy as np
import polars as pl
import pytest

import ope
import ope_datasets
from ope_datasets import Bernoulli
from reading import codes, result, run


def even(actions, rows, kind=pl.Float64):
    frame = pl.DataFrame({"action": np.arange(rows) % actions, "reward": np.arange(rows) % 7 < 2})
    return frame.with_columns(propensity=pl.lit(1 / actions, kind))


@pytest.mark.parametrize("kind", [pl.Float64, pl.Float32])
@pytest.mark.parametrize(("actions", "rows"), [(10, 10_000), (3, 9000), (49, 49 * 200), (7, 7003)])
def test_the_default_is_rows_times_the_smallest_propensity(actions, rows, kind):
    report = run(even(actions, rows, kind), ["ucb1"], replicates=4)
    assert report["replay"]["horizon"] == rows // actions
    assert report["replay"]["acceptance_rate"] == pytest.approx(1 / actions, rel=1e-6)
    assert "approximate-replay" not in codes(report)


def test_one_tiny_propensity_does_not_leave_a_tiny_horizon():
    frame = even(2, 10_000)
    frame[0, "propensity"] = 0.005
    report = run(frame, ["ucb1"], replicates=4)
    # At T = 200, c = 0.02 and that row clips (1 − 0.25) / (2 · 0.005) of 10,000.
    assert (report["replay"]["exact_horizon"], report["replay"]["horizon"]) == (50, 200)
    assert report["replay"]["clipped_share"] == pytest.approx(0.0075)
    assert "approximate-replay" in codes(report)


def test_a_rarely_logged_action_keeps_the_horizon_short():
    frame = ope_datasets.generate(Bernoulli((0.5,) * 10), 20_000, "adaptive:epsilon=0.05")
    assert run(frame, ["ucb1"], replicates=4)["replay"]["horizon"] == 100


def test_a_learner_that_waits_for_a_rare_action_is_stalled():
    frame = ope_datasets.generate(Bernoulli((0.2, 0.8)), 20_000, "skewed:ratio=50")
    report = run(frame, ["ucb1", "uniform"], horizon=5000)
    row = result(report, "ucb1")
    assert row["accepted"] < 1000
    assert (row["value_low"], row["regret_low"]) == (None, None)
    assert codes(report, "ucb1") == {"stalled"}
    assert "approximate-replay" in codes(report)
    assert report["verdict"]["best"] is None


def test_a_horizon_past_the_rows_is_refused():
    with pytest.raises(ope.SettingError, match="--extrapolate 101"):
        run(even(2, 100), horizon=101)


@pytest.mark.parametrize("options", [{"order": "file"}, {"replicates": 2}])
def test_a_learner_whose_runs_cannot_differ_gets_no_interval(options):
    report = run(even(3, 3000), ["ucb1", "uniform"], **options)
    assert result(report, "ucb1")["value"] is not None
    assert result(report, "ucb1")["value_low"] is None
    assert result(report, "uniform")["value_low"] is not None
    assert "no-interval" in codes(report)
