import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ope_datasets as data
from ope.data import open_log
from ope.errors import OpeError
from ope.settings.columns import LogOptions


@pytest.mark.parametrize("logger", data.LOGGERS)
@pytest.mark.parametrize("availability", [1, 0.6])
def test_propensities_are_the_chances_of_the_actions(logger, availability):
    world = data.Logistic(3, availability=availability)
    log = data.generate(world, 30_000, logger)
    for action in world.actions:
        offered = log["available"].list.contains(action) if availability < 1 else 1
        gap = ((log["action"] == action) / log["propensity"] - offered).to_numpy()
        for tilt in (1, log["x0"].to_numpy()):
            assert abs((gap * tilt).mean()) < 4 * (gap * tilt).std() / np.sqrt(len(gap))


def test_the_contextual_logger_misleads_a_plain_average():
    log = data.generate("logistic", 20_000, "contextual")
    weighted = (log["reward"] / log["propensity"]).sum() / (1 / log["propensity"]).sum()
    assert log["reward"].mean() > weighted + 0.1
    assert log["propensity"].min() >= 0.3 / 5


def test_the_adaptive_logger_settles_on_the_best_action():
    log = data.generate(data.Bernoulli([0.1, 0.9]), 2000, "adaptive:epsilon=0.1,batch=20")
    assert log["propensity"][:20].to_list() == pytest.approx([0.5] * 20)
    late = log[1000:]
    assert late["propensity"].to_numpy() == pytest.approx(
        np.where(late["action"] == "1", 0.95, 0.05)
    )


def test_columns_appear_only_where_they_apply():
    plain = ["action", "reward", "propensity"]
    assert data.generate("bernoulli", 5).columns == plain
    assert data.generate("drifting", 5).columns == [*plain, "timestamp"]
    full = data.generate("linear:features=1,availability=0.5,users=2", 5, timed=True)
    assert full.columns == ["x0", *plain, "available", "user_id", "timestamp"]


@pytest.mark.parametrize("kind", [data.Bernoulli, data.Gaussian])
def test_users_differ_and_keep_the_marginal_mean(kind):
    log = data.generate(kind([0.4, 0.4], users=1000), 200_000)
    means = log.group_by("user_id", "action").agg(pl.col("reward").mean())["reward"]
    assert means.mean() == pytest.approx(0.4, abs=4 * 0.32 / np.sqrt(2000))
    assert means.std() == pytest.approx(0.8 * 0.4, abs=0.01)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_written_log_reads_back_as_the_generated_one(tmp_path, suffix):
    world = data.Linear(12, 2, action_features=2, availability=0.7, users=40)
    path, options = tmp_path / f"log{suffix}", LogOptions(**data.log_options(world))
    data.write_log(world, 25_000, path, "adaptive", 3)  # more than one scene
    frame = data.generate(world, 25_000, "adaptive", 3)
    with open_log(path, options) as written, open_log(frame, options) as made:
        assert written.actions == world.actions
        one, other = (log.sample(25_000, context=True).present() for log in (written, made))
    assert one["action_features"].shape == (25_000, 12, 2)
    for name in ("action", "reward", "available", "time", "group", "context", "action_features"):
        assert np.array_equal(one[name], other[name])


def test_the_seed_decides_the_log():
    assert_frame_equal(data.generate("linear", 50, seed=1), data.generate("linear", 50, seed=1))
    assert not data.generate("linear", 50, seed=1).equals(data.generate("linear", 50, seed=2))


@pytest.mark.parametrize(("rows", "name"), [(0, "a.csv"), (10**12, "a.parquet"), (5, "a.txt")])
def test_a_refusal_leaves_no_file(tmp_path, rows, name):
    with pytest.raises(OpeError):
        data.write_log("bernoulli", rows, tmp_path / name)
    assert not list(tmp_path.iterdir())
