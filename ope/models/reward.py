"""Models of the expected reward. A row's predictions come from the folds that it is not in."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ope.data import FOLDS, GROUPS, Batch, Log
from ope.errors import SettingError
from ope.models.survey import Survey
from ope.numerics.arrays import Codes, Floats
from ope.numerics.compiled import take_codes

FIT_ROWS = 500_000  # more would barely narrow an interval; every row is still scored
FIT_CELLS = 2**24
_FOLD_OF = np.arange(GROUPS, dtype=np.int32) % FOLDS


def folds(batch: Batch) -> Codes:
    return take_codes(_FOLD_OF, batch.group)


class Predictions(NamedTuple):
    """Row i expects table[row[i], action]."""

    table: Floats
    row: Codes


@dataclass(frozen=True)
class MeanModel:
    """Each action's mean reward, weighted so that the logger's taste in contexts drops out."""

    name: ClassVar[str] = "mean"
    contextual: ClassVar[bool] = False
    means: Floats  # folds × actions

    @classmethod
    def of(cls, survey: Survey) -> "MeanModel":
        by_fold = np.stack([survey.clusters["w"], survey.clusters["wr"]])
        by_fold = by_fold.reshape(2, -1, FOLDS, len(survey.totals)).sum(axis=1)
        weight, total = np.stack([np.delete(by_fold, x, 1).sum(axis=1) for x in range(FOLDS)], 1)
        overall = total.sum(axis=1) / np.maximum(weight.sum(axis=1), np.finfo(float).tiny)
        means = np.repeat(overall[:, None], weight.shape[1], axis=1)
        return cls(np.divide(total, weight, out=means, where=weight > 0))

    def predict(self, batch: Batch) -> Predictions:
        return Predictions(self.means, folds(batch))


@dataclass(frozen=True)
class Design:
    """A batch's features, standardised."""

    center: Floats
    scale: Floats
    action_center: Floats
    action_scale: Floats

    def context(self, batch: Batch) -> Floats:
        assert batch.context is not None
        return (batch.context - self.center) / self.scale

    def own(self, batch: Batch, actions: Codes) -> Floats:
        """The features that each row gives its entry of `actions`."""
        if batch.action_features is None:
            return np.zeros((len(batch), 0))
        features = batch.action_features[np.arange(len(batch)), actions]
        return (features - self.action_center) / self.action_scale


@dataclass(frozen=True)
class FeatureModel:
    contextual: ClassVar[bool] = True
    design: Design
    n_actions: int
    bounds: tuple[float, float]

    def predict_fold(self, fold: int, batch: Batch) -> Floats:
        raise NotImplementedError

    def predict(self, batch: Batch) -> Predictions:
        table, fold_of = np.empty((len(batch), self.n_actions)), folds(batch)
        for fold in np.unique(fold_of):
            rows = np.flatnonzero(fold_of == fold)
            table[rows] = self.predict_fold(fold, batch.take(rows))
        np.clip(table, *self.bounds, out=table)
        return Predictions(table, np.arange(len(batch), dtype=np.int32))


@dataclass(frozen=True)
class LinearModel(FeatureModel):
    """One ridge regression per action."""

    name: ClassVar[str] = "linear"
    intercepts: Floats  # folds × actions
    slopes: Floats  # folds × actions × features, the context's first

    def predict_fold(self, fold: int, batch: Batch) -> Floats:
        design, width = self.design, len(self.design.center)
        table = design.context(batch) @ self.slopes[fold, :, :width].T + self.intercepts[fold]
        if batch.action_features is not None:
            own = self.slopes[fold, :, width:] / design.action_scale
            table += np.einsum("ikm,km->ik", batch.action_features, own)
            table -= own @ design.action_center
        return table


@dataclass(frozen=True)
class JointModel(FeatureModel):
    """One scikit-learn estimator over the context and a description of the action."""

    name: str
    described: Floats  # folds × actions × numbers
    fitted: list[Any]  # per fold: an estimator, or the constant that it would have learnt

    def inputs(self, fold: int, batch: Batch, actions: Codes) -> Floats:
        own = self.design.own(batch, actions)
        return np.hstack([self.design.context(batch), own, self.described[fold, actions]])

    def predict_fold(self, fold: int, batch: Batch) -> Floats:
        estimator, table = self.fitted[fold], np.empty((len(batch), self.n_actions))
        if isinstance(estimator, float):
            return np.full_like(table, estimator)
        for action in range(self.n_actions):
            x = self.inputs(fold, batch, np.full(len(batch), action, dtype=np.int32))
            if hasattr(estimator, "predict_proba"):
                table[:, action] = estimator.predict_proba(x) @ estimator.classes_
            else:
                table[:, action] = estimator.predict(x)
        return table


RewardModel = MeanModel | LinearModel | JointModel


def has_named_features(log: Log) -> bool:
    """Guessed features may be outcomes in disguise, so no model reads them."""
    return log.features_named and bool(log.features or log.action_feature_columns)


def fit_reward_model(log: Log, survey: Survey, choice: Any, seed: int) -> RewardModel:
    """`choice` is a name, a scikit-learn estimator, or None for the default."""
    means = MeanModel.of(survey)
    if choice == "mean" or not has_named_features(log):
        return means
    encoding = log.encoding
    design = Design(encoding.center, encoding.scale, encoding.action_center, encoding.action_scale)
    numbers = 1 + len(design.center) + len(log.actions) * len(design.action_center)
    sample = log.sample(min(FIT_ROWS, FIT_CELLS // numbers), context=True)
    if log.weighted and sample.weight is not None:
        sample = sample.take(np.flatnonzero(sample.weight))
    else:
        sample = replace(sample, weight=None)
    shared = design, len(log.actions), (log.reward_min, log.reward_max)
    if choice in (None, "linear"):
        return LinearModel(*shared, *_fit_ridges(design, sample, means.means))
    described = _describe_actions(log, means)
    name = "gbm" if choice == "gbm" else type(choice).__name__
    model = JointModel(*shared, name, described, [])
    for fold in range(FOLDS):
        rows = sample.take(np.flatnonzero(folds(sample) != fold))
        x = model.inputs(fold, rows, rows.action)
        model.fitted.append(_fit_estimator(choice, x, rows, log.binary, seed))
    return model


def _relative(weights: Floats | None, rows: Any = slice(None)) -> Floats | None:
    """Sampling weights that average 1, so that their unit has no say in a penalty."""
    return None if weights is None else weights[rows] / weights[rows].mean()


def _fit_ridges(design: Design, sample: Batch, means: Floats) -> tuple[Floats, Floats]:
    from sklearn import config_context
    from sklearn.linear_model import ridge_regression

    x = np.hstack([design.context(sample), design.own(sample, sample.action)])
    intercepts, slopes = means.copy(), np.zeros((*means.shape, x.shape[1]))
    fold_of, order = folds(sample), np.argsort(sample.action, kind="stable")
    ends = np.searchsorted(sample.action[order], np.arange(1, means.shape[1]))
    # A penalty worth one row per feature leaves a rarely logged action near its plain mean.
    penalty = float(x.shape[1])
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for action, logged in enumerate(np.split(order, ends)):
            for fold in range(FOLDS):
                rows = logged[fold_of[logged] != fold]
                if len(rows) < 2:
                    continue
                features, reward = x[rows], sample.reward[rows]
                weight = _relative(sample.weight, rows)
                middle, mean = (np.average(each, 0, weight) for each in (features, reward))
                slope = ridge_regression(
                    features - middle,
                    reward - mean,
                    penalty,
                    sample_weight=weight,
                    solver="cholesky",
                )
                slopes[fold, action] = slope
                intercepts[fold, action] = mean - middle @ slope
    return intercepts, slopes


def _describe_actions(log: Log, means: MeanModel) -> Floats:
    """The action table, the action's mean, and an indicator for each of the first 64 actions."""
    indicators = (np.arange(len(log.actions))[:, None] == log.first_seen[:64]).astype(float)
    fixed = np.hstack([log.action_table, indicators])
    return np.stack([np.hstack([fixed, mean[:, None]]) for mean in means.means])


def _fit_estimator(choice: Any, x: Floats, rows: Batch, binary: bool, seed: int) -> Any:
    from sklearn.base import clone, is_classifier
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.utils.validation import has_fit_parameter
    from threadpoolctl import threadpool_limits

    if not len(rows):
        return 0.0
    reward, weight = rows.reward, _relative(rows.weight)
    if choice == "gbm":
        choice = HistGradientBoostingRegressor(early_stopping=True, max_iter=200)
    if weight is not None and not has_fit_parameter(choice, "sample_weight"):
        drawn = np.random.default_rng(seed).choice(len(x), len(x), p=weight / weight.sum())
        x, reward, weight = x[drawn], reward[drawn], None
    if len(reward) < 20 or reward.min() == reward.max():
        return float(np.average(reward, weights=weight))
    if is_classifier(choice) and not binary:
        raise SettingError(
            f"The reward model {type(choice).__name__} is a classifier, and the rewards are not "
            "all 0 or 1. Pass a regressor."
        )
    estimator = clone(choice)
    unseeded = [
        key
        for key, value in estimator.get_params().items()
        if key.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    # OpenMP's threads wait for each other by spinning, which crawls on a machine that is busy.
    with threadpool_limits(1, "openmp"):
        return estimator.fit(x, reward, **({} if weight is None else {"sample_weight": weight}))
