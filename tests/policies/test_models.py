import numpy as np
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ope


def log_of(labels, rows=1200):
    """Clicks come at 0.4 where x > 0 and at 0.05 elsewhere, whatever the action."""
    rng = np.random.default_rng(0)
    x = rng.choice([-1.0, 1.0], rows)
    columns = {
        "x": x,
        "noise": rng.normal(size=rows),
        "action": rng.choice(labels, rows),
        "reward": (rng.random(rows) < np.where(x > 0, 0.4, 0.05)).astype(int),
        "w": rng.choice([1, 2], rows),
    }
    return pl.DataFrame(columns).with_columns(propensity=1 / len(labels))


def run(log, policies, estimator="ips", **options):
    options = {"features": "x", "estimators": [estimator], **options}
    return ope.evaluate(log, policies, **options).to_dict()


@pytest.mark.parametrize(
    ("labels", "model", "kind"),
    [
        *((["a", "b"], x, pl.Int64) for x in (LogisticRegression(), LinearSVC(), Ridge())),
        ([1, 2, 3], SVC(), pl.Float64),
        ([0, 1], LogisticRegression(), pl.Boolean),
        ([0, 1], LogisticRegression(), pl.Int64),
        ([0, 1, 2], LogisticRegression(), pl.Float64),
    ],
)
def test_a_model_of_clicks_is_no_policy(labels, model, kind):
    log = log_of(labels)
    model.fit(log[["x"]], log["reward"].cast(kind))
    with pytest.raises(ope.PolicyError, match=r"predicts rewards.*reward_model"):
        run(log, [model])


def test_a_constant_is_a_click_model_only_at_the_click_rate_and_far_from_even():
    log = log_of([0, 1, 2])
    with pytest.raises(ope.PolicyError, match="predicts rewards"):
        run(log, [DummyClassifier().fit(log[["x"]], log["reward"])])
    lopsided = log.filter((pl.col("action") != 0) | (pl.col("w") == 1) & (pl.col("noise") > 0))
    even = lopsided.with_columns(reward=pl.int_range(pl.len()) % 2)
    assert run(even, [DummyClassifier().fit(log[["x"]], np.arange(len(log)) % 2)])["results"]


def test_a_click_model_is_told_by_its_inputs_or_its_memory():
    log = log_of([0, 1])
    for model, columns in [
        (LinearSVC(), ["x", "action"]),
        (RandomForestClassifier(20, random_state=0), ["x", "noise"]),
    ]:
        with pytest.raises(ope.PolicyError, match="predicts rewards"):
            run(log, [model.fit(log[columns], log["reward"])])


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], [False, True]])
def test_a_classifier_of_the_actions_0_and_1_is_played(labels):
    log = log_of(labels)
    clicked = log.filter(pl.col("action").is_in(labels[:2]), reward=1)
    model = LogisticRegression().fit(clicked[["x"]], clicked["action"])
    chances = np.pad(model.predict_proba(log[["x"]]), [(0, 0), (0, 1)])
    own = chances[np.arange(len(log)), log["action"].cast(int)]
    report = run(log, [model])
    assert report["results"][0]["value"] == pytest.approx(
        (own * log["reward"].to_numpy()).mean() * len(labels)
    )
    assert ("reward-classifier" in str(report["warnings"])) == (len(labels) == 3)


@pytest.mark.parametrize(
    "model", [SVC(), RidgeClassifier(), make_pipeline(StandardScaler(), LinearSVC())]
)
def test_a_classifier_with_no_probabilities_is_played(model):
    log = log_of([0, 1])
    rule = (log["x"] > 0).cast(int)
    report = run(log, model.fit(log[["x"]], rule))
    by_hand = 2 * ((log["action"] == rule) * log["reward"]).mean()
    assert report["results"][0]["value"] == pytest.approx(by_hand)
    assert "reward-classifier" not in str(report["warnings"])
    assert "0 and 1, were played as actions" in str(report["log"]["notes"])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        make_pipeline(StandardScaler(), RidgeClassifier()),
        VotingClassifier([("a", RidgeClassifier(class_weight="balanced"))]),
        StackingClassifier([("a", LinearSVC())], cv=2),
        StackingRegressor([("a", Ridge()), ("b", KNeighborsRegressor())], cv=2),
        make_pipeline(StandardScaler(), StackingRegressor([("a", Ridge())], cv=2)),
        VotingRegressor([("a", Ridge()), ("b", KNeighborsRegressor(50))]),
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2),
        TransformedTargetRegressor(Ridge(), transformer=StandardScaler()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_estimator_is_a_reward_model(model, weight):
    # Labels alone would give 0, as no click is likelier than not.
    report = run(log_of([0, 1]), ["uniform"], "dm", reward_model=model, weight=weight)
    assert report["results"][0]["value"] == pytest.approx((0.4 + 0.05) / 2, abs=0.05)


def test_a_reward_model_that_cannot_be_fitted():
    with pytest.raises(ope.SettingError, match=r"Ridge could not be fitted.*alpha"):
        run(log_of([0, 1]), ["uniform"], "dm", reward_model=Ridge(alpha=-1))
