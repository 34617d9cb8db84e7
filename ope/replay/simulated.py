"""Past exact replay: a learner runs in a model that was fitted to half of the log."""

import numpy as np
from numpy.random import Generator

from ope.models.reward import Fitting
from ope.numerics.arrays import Codes, Floats
from ope.replay.environment import Environment, pools_of
from ope.replay.resampled import Half

CELLS = 2**21  # contexts × actions that the model predicts
FEWEST_CONTEXTS = 512


def by_model(half: Half, fitting: Fitting | None, binary: bool, rng: Generator) -> Environment:
    """Logged contexts, with rewards drawn around a model of each window. None fits only means."""
    sample, size = half.sample, max(CELLS // half.actions, FEWEST_CONTEXTS)
    rows = half.rows
    if len(rows) > size:
        rows = rows[np.sort(rng.choice(len(rows), size, replace=False, shuffle=False))]
    window, table = half.window_of(rows), _predict(half, rows, fitting)
    contexts = half.contexts(rows, rng)
    means = table[np.searchsorted(rows, contexts.rows)]
    if binary:  # a row is drawn only for its delay, which may follow the reward
        shape = half.windows, 2
        outcomes = pools_of(rows, half.sampling(rows), window, sample.reward[rows], shape, rng)
        return half.environment(contexts, outcomes)._replace(means=means, coins=True)
    action = sample.action[rows]
    pool = window * half.actions + action
    shape = half.windows, half.actions
    outcomes = pools_of(rows, half.sampling(rows), window, action, shape, rng)
    drawn = np.searchsorted(rows, outcomes.rows)
    residuals = (sample.reward[rows] - table[np.arange(len(rows)), action])[drawn]
    pool = pool[drawn]
    residuals -= (np.bincount(pool, residuals) / np.maximum(np.bincount(pool), 1))[pool]
    return half.environment(contexts, outcomes)._replace(means=means, rewards=residuals)


def _predict(half: Half, rows: Codes, fitting: Fitting | None) -> Floats:
    """Rows × actions, each from the model of its own window."""
    means, window = _means(half), half.window_of(rows)
    if fitting is None:
        return means[window]
    known = half.window_of(half.rows)
    trainings = [half.rows[known == each] for each in range(half.windows)]
    return fitting.fit(half.sample, trainings, means).predict_by(half.sample.take(rows), window)


def _means(half: Half) -> Floats:
    """Windows × actions. One with no rows takes its action's mean, or else that of all."""
    rows, shape = half.rows, (half.windows, half.actions)
    cell, weight = (
        half.window_of(rows) * half.actions + half.sample.action[rows],
        half.balancing(rows),
    )
    total, mass = (
        np.bincount(cell, terms, shape[0] * shape[1]).reshape(shape)
        for terms in (weight * half.sample.reward[rows], weight)
    )
    means = np.full(shape, total.sum() / mass.sum())
    for above, below in ((total.sum(axis=0), mass.sum(axis=0)), (total, mass)):
        np.divide(above, below, out=means, where=below > 0)
    return means
