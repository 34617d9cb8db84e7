"""Propensities estimated from the log, each by a model that did not see its row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy.special import chdtrc

from ope.data import FOLDS, Batch, Log
from ope.errors import LogError, SettingError
from ope.models.logger_models import Choices, Classifier, Odds, Waves, shares_of
from ope.numerics.arrays import Codes, Floats, Mask

SAMPLE_ROWS, SAMPLE_CELLS = 2**17, 2**22
TICKS = 2048
WAVES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
BOOSTED_ACTIONS, BOOSTED_ROWS = 40, 500  # at most, and at least
SHUNNED = 0.02  # of an action's usual share


@dataclass(frozen=True)
class PropensityFit:
    description: str  # of the model that was chosen
    inputs: str  # what the models were allowed to see
    ruled_out: float  # of the alternatives to a row's action: 0 for fixed shares, 1 for a rule


@dataclass(frozen=True)
class Reader:
    """Turns a batch into what the models see."""

    n_actions: int
    cuts: Floats  # between the ticks
    center: Floats
    scale: Floats

    def __call__(self, batch: Batch) -> Choices:
        rows = len(batch)
        time = np.zeros(rows) if batch.time is None else batch.time
        context = np.zeros((rows, 0))
        if len(self.center):
            assert batch.context is not None
            context = batch.context
            if batch.action_features is not None:
                context = np.hstack([context, batch.action_features.reshape(rows, -1)])
        return Choices(
            np.searchsorted(self.cuts, time, side="right"),
            (context - self.center) / self.scale,
            np.ones((rows, self.n_actions), bool) if batch.available is None else batch.available,
            batch.action.astype(np.int64),
            np.ones(rows) if batch.weight is None else batch.weight,
        )


@dataclass(frozen=True)
class CrossFitted:
    """One model for each fold, fitted on the others, and a calibration that they share."""

    folds: tuple[Odds, ...]
    power: float = 1.0
    floor: float = 0.0  # the share that is spread evenly

    def shares(self, rows: Choices, fold: Codes) -> Floats:
        odds = np.empty(rows.available.shape)
        for index in np.unique(fold):
            odds[fold == index] = self.folds[index](rows.take(fold == index))
        return self.calibrate(odds, rows.available)

    def calibrate(self, odds: Floats, available: Mask) -> Floats:
        shares = shares_of(odds if self.power == 1 else odds**self.power, available)
        even = available / available.sum(axis=1, keepdims=True)
        return shares + self.floor * (even - shares)

    def calibrated(self, odds: Floats, rows: Choices) -> "CrossFitted":
        """With the power and floor that suit these held-out odds best."""
        from scipy.optimize import minimize

        def model(point: Floats) -> "CrossFitted":
            return replace(self, power=float(np.exp(point[0])), floor=float(np.exp(point[1])))

        def loss(point: Floats) -> float:
            return float(_losses(model(point).calibrate(odds, rows.available), rows).mean())

        bounds = [(-2, 2), (-np.log(len(odds)), 0)]
        return model(minimize(loss, [0, np.log(0.05)], method="L-BFGS-B", bounds=bounds).x)


@dataclass(frozen=True)
class Propensities:
    read: Reader
    model: CrossFitted

    def __call__(self, batch: Batch) -> Floats:
        shares = self.model.shares(self.read(batch), batch.group % FOLDS)
        return shares[np.arange(len(batch)), batch.action]


class Trial(NamedTuple):
    description: str
    model: CrossFitted
    losses: Floats  # held out, by group
    ruled_out: float


class Contest:
    """Models in order of flexibility, each scored on rows that it did not see."""

    def __init__(self, rows: Choices, group: Codes) -> None:
        self.rows, self.fold = rows, group % FOLDS
        self._group = np.unique(group, return_inverse=True)[1]
        self._usual = shares_of(Waves.fit(rows, 1)(rows), rows.available)
        self.trials: list[Trial] = []

    def enter(self, name: str, fit: Callable[[Choices], Odds], calibrate: bool = False) -> None:
        rows, fold = self.rows, self.fold
        model = CrossFitted(tuple(fit(rows.take(fold != index)) for index in range(FOLDS)))
        shares = model.shares(rows, fold)
        if calibrate:
            model = model.calibrated(shares, rows)
            shares = model.calibrate(shares, rows.available)
        losses = np.bincount(self._group, _losses(shares, rows)).astype(np.float64)
        self.trials.append(Trial(name, model, losses, self._ruled_out(shares)))

    def winner(self) -> Trial:
        """The simplest within a standard error of the best: noise shortens the horizon."""
        best = min(self.trials, key=lambda trial: trial.losses.sum()).losses
        return next(
            trial
            for trial in self.trials
            if (trial.losses - best).mean() <= (trial.losses - best).std() / np.sqrt(len(best))
        )

    def _ruled_out(self, shares: Floats) -> float:
        usual, even = self._usual, 1 / self.rows.available.sum(axis=1, keepdims=True)
        shunned = usual[shares < SHUNNED * np.minimum(usual, even)].sum()
        return float(min(1, shunned / max((usual * (1 - usual)).sum(), 1)))


def estimate_propensities(log: Log, seed: int) -> tuple[Log, PropensityFit]:
    if not log.features_named:
        raise SettingError(
            "--propensity estimate needs to know what the logger could see, as a guessed column "
            "may be an outcome. Name those columns with --features, or pass --features none."
        )
    from threadpoolctl import threadpool_limits

    read, sample = _sample(log)
    rows = read(sample)
    rows = rows._replace(weight=rows.weight / rows.weight.mean())
    if len(np.unique(sample.group[rows.weight > 0] % FOLDS)) < 2:
        raise LogError(
            f"{log.name} has too few rows, or units, to estimate propensities. Use a longer log."
        )
    contest = Contest(rows, sample.group)
    with threadpool_limits(1):
        _run(contest, seed)
    winner = contest.winner()
    description, model = winner.description, winner.model
    contextual = isinstance(model.folds[0], Classifier)
    if not contextual:
        read = replace(read, center=np.zeros(0), scale=np.zeros(0))
        if len(sample) < log.rows and (recounted := _recount(log, read, model)):
            description, model = description.replace("equal", "fixed"), recounted
    seen = ["the named features"] * bool(rows.context.shape[1]) + ["the time"] * log.timed
    fit = PropensityFit(description, " and ".join(seen) or "chance", winner.ruled_out)
    return log.with_propensity(Propensities(read, model), contextual), fit


def _sample(log: Log) -> tuple[Reader, Batch]:
    encoding, count = log.encoding, len(log.actions)
    center = np.concatenate([encoding.center, np.tile(encoding.action_center, count)])
    scale = np.concatenate([encoding.scale, np.tile(encoding.action_scale, count)])
    size = min(SAMPLE_ROWS, max(FOLDS * 40, SAMPLE_CELLS // max(count, len(center))))
    sample = log.sample(size, context=len(center) > 0)
    cuts = np.zeros(0)
    if sample.time is not None:
        cuts = np.unique(np.sort(sample.time)[np.arange(TICKS) * len(sample) // TICKS])[1:]
    return Reader(count, cuts, center, scale), sample


def _run(contest: Contest, seed: int) -> None:
    rows, waves = contest.rows, 1
    contest.enter("equal shares", Waves.equal)
    contest.enter("fixed shares", partial(Waves.fit, count=1))
    for count in WAVES if rows.tick.any() else ():
        contest.enter(f"shares that change in {count} waves", partial(Waves.fit, count=count))
        if contest.winner() is contest.trials[-1]:
            waves = count
        elif count >= 4 * waves:
            break
    learnt = [rows.action[contest.fold != index] for index in range(FOLDS)]
    if not rows.context.shape[1] or any(np.ptp(actions) == 0 for actions in learnt):
        return
    contest.enter("logistic regression", partial(Classifier.logistic, waves=waves), True)
    if rows.available.shape[1] <= BOOSTED_ACTIONS and min(map(len, learnt)) >= BOOSTED_ROWS:
        contest.enter("gradient boosting", partial(Classifier.boosted, seed=seed), True)


def _recount(log: Log, read: Reader, model: CrossFitted) -> CrossFitted | None:
    """Shares from all the rows, if those show the sample's to be off.

    On a long log, the sample's error would otherwise outweigh the intervals.
    """
    folds = cast(tuple[Waves, ...], model.folds)
    counts = [np.zeros((2, *waves.odds.shape)) for waves in folds]
    for batch in log.batches():
        rows = read(batch)
        for index, waves in enumerate(folds):
            counts[index] += waves.tally(rows.take(batch.group % FOLDS != index))
    seen, expected = counts[0][:, counts[0][1] > 0]
    if chdtrc(len(seen), ((seen - expected) ** 2 / expected).sum()) > 0.001:
        return None
    return CrossFitted(tuple(w.rescaled(*own) for w, own in zip(folds, counts, strict=True)))


def _losses(shares: Floats, rows: Choices) -> Floats:
    return -rows.weight * np.log(shares[np.arange(len(shares)), rows.action])
