"""A stand-in for live traffic, made of half of a log, as the compiled loop draws from it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ope.numerics.arrays import Codes, Counts, Floats
from ope.numerics.compiled import inline

VISITS, STEPS, MISSES, PLAYED = range(4)  # the entries of `Environment.progress`


class Pools(NamedTuple):
    """Pool k is the run of `size[k]` equally likely rows from `start[k]`."""

    rows: Codes
    start: Counts
    size: Counts


class Environment(NamedTuple):
    """The learner takes its steps here, while the log's rows are visited only to score it."""

    pace: float  # steps for each visit; 0 where there is no environment
    phase: float  # in [0, 1), so that every step is as likely to be scored
    span: int  # visits in a stretch of the log's time
    progress: Counts
    contexts: Pools  # by stretch
    window: Counts  # of each stretch: rewards are stable within one
    outcomes: Pools  # by window × action or, where `coins` is set, by window × reward
    rewards: Floats  # of each of `outcomes.rows`, less its mean if there are `means`
    means: Floats  # for each of `contexts.rows` × actions, by a model; else empty
    coins: bool  # the means are chances of a reward of 1
    patience: int  # rows that may be rejected in turn before a reward is taken from the pools


def no_environment() -> Environment:
    counts, pools = np.zeros(4, np.int64), Pools(np.zeros(0, np.int32), *np.zeros((2, 0), np.int64))
    return Environment(
        0.0, 0.0, 1, counts, pools, counts, pools, np.zeros(0), np.zeros((0, 1)), False, 0
    )


@inline
def is_due(environment: Environment, visit: int) -> bool:
    """Whether another step comes before this visit."""
    reached = (environment.progress[VISITS] + visit + environment.phase) * environment.pace
    return environment.progress[STEPS] + 1 <= reached


@inline
def stretch_at(environment: Environment, visit: int) -> int:
    if len(environment.window) == 1:
        return 0
    return (environment.progress[VISITS] + visit) // environment.span


@inline
def pick(pools: Pools, pool: int, rng: Generator) -> int:
    """A place in `pools.rows`."""
    return pools.start[pool] + int(rng.random() * pools.size[pool])


@inline
def pay(
    environment: Environment, stretch: int, place: int, action: Any, actions: int, rng: Generator
) -> tuple[float, int]:
    """The action's reward in the context at this place, and the row whose delay it has."""
    window, outcomes = environment.window[stretch], environment.outcomes
    mean = environment.means[place, action] if len(environment.means) else 0.0
    if environment.coins:
        click = int(rng.random() < mean)
        return float(click), outcomes.rows[pick(outcomes, 2 * window + click, rng)]
    drawn = pick(outcomes, window * actions + np.int64(action), rng)
    return mean + environment.rewards[drawn], outcomes.rows[drawn]


def pools_of(
    rows: Codes, weight: Floats, window: Any, key: Any, shape: tuple[int, int], rng: Generator
) -> Pools:
    """The rows by window × key, resampled within each pool so that weights become repeats.

    A pool with no rows stands for its key in all windows or, failing that, for all rows.
    """
    windows, keys = shape
    pool = np.broadcast_to(np.asarray(key, np.int64) * windows + window, rows.shape)
    order = np.argsort(pool.astype(np.min_scalar_type(windows * keys)), kind="stable")
    count = np.bincount(pool, minlength=windows * keys)
    start = count.cumsum() - count
    if weight.min() < weight.max():
        # Systematic resampling: evenly spaced marks, which adds next to no noise of its own.
        pool, mass = pool[order], np.bincount(pool, weight, len(count))
        ends = (weight[order] * (count / np.where(mass > 0, mass, 1))[pool]).cumsum()
        found = np.searchsorted(ends, np.arange(len(rows)) + rng.random(), side="right")
        order = order[found.clip(start[pool], (start + count - 1)[pool])]
    start, count = start.reshape(keys, windows), count.reshape(keys, windows)
    for first, size in ((start[:, :1], count.sum(axis=1, keepdims=True)), (0, len(rows))):
        start, count = np.where(count > 0, start, first), np.where(count > 0, count, size)
    return Pools(rows[order], start.T.ravel(), count.T.ravel())
