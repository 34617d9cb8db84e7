"""How many steps of deployment a log can replay."""

from dataclasses import dataclass

import numpy as np

from ope.data import Log
from ope.errors import SettingError
from ope.numerics.arrays import Counts, Floats

WANTED_STEPS_PER_ACTION = 100
MOST_CLIPPED = 0.02
LEAST_GAIN = 1.1  # exactness is not given up for a horizon that is barely longer


@dataclass(frozen=True)
class Horizon:
    steps: int
    rate: float  # c: the share of rows that are accepted
    exact_steps: int
    clipped: float  # the share of a uniform policy's steps that the log cannot supply

    @property
    def exact(self) -> bool:
        return self.steps <= self.exact_steps


def choose_horizon(log: Log, asked: int | None) -> Horizon:
    if asked is not None and asked > log.rows:
        raise SettingError(
            f"--horizon {asked:,} is more than the log's {log.rows:,} rows, and a step needs at "
            f"least one. For a model-based answer, use --extrapolate {asked:,}."
        )
    if not log.has_propensity:  # nothing is replayed, so nothing is clipped
        steps = asked or max(1, log.rows // len(log.actions))
        return Horizon(steps, steps / log.rows, steps, 0.0)
    # The margin forgives a propensity that was saved in single precision.
    product = log.rows * log.min_propensity
    exact = int(product + min(0.01 + product * 1e-7, product * 1e-6))
    steps, wanted = asked or exact, min(WANTED_STEPS_PER_ACTION * len(log.actions), log.rows)
    if asked is None and exact < wanted:
        longer = np.arange(exact + 1, wanted + 1)
        reach = exact + int((_clipped(log, longer) < MOST_CLIPPED).sum())
        steps = max(1, reach if reach >= LEAST_GAIN * exact else exact)
    rate = log.min_propensity if steps == exact else steps / log.rows
    clipped = float(_clipped(log, np.array([steps]))[0]) if steps > exact else 0.0
    return Horizon(steps, rate, exact, clipped)


def _clipped(log: Log, horizons: Counts) -> Floats:
    """mean((1 − p/c)₊ / (K·p)) for each c = horizon / rows, the horizons rising."""
    rates = horizons / log.rows
    wanted, supplied = np.zeros((2, len(rates)))
    for batch in log.batches():
        rare = np.flatnonzero(batch.propensity < rates[-1])
        p = batch.propensity[rare]
        share = np.full(len(p), 1 / len(log.actions))
        if batch.available is not None:
            share = 1 / batch.available[rare].sum(axis=1)
        first = np.searchsorted(rates, p, side="right")
        np.add.at(wanted, first, share / p)
        np.add.at(supplied, first, share)
    return (wanted.cumsum() - supplied.cumsum() / rates) / log.rows
