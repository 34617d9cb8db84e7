"""How many steps a deployment lasts, and whether the log can replay them."""

from dataclasses import dataclass

import numpy as np

from ope.data import Log
from ope.errors import LimitError, SettingError
from ope.limits import MAX_SIMULATED_STEPS
from ope.models.survey import Timeline
from ope.numerics.arrays import Counts, Floats
from ope.settings.horizon import EXACT, LOG, SECONDS, split

WANTED_STEPS_PER_ACTION = 100
MOST_CLIPPED = 0.02
LEAST_GAIN = 1.1  # exactness is not given up for a horizon that is barely longer


@dataclass(frozen=True)
class Horizon:
    steps: int
    rate: float  # c: the share of rows that are accepted
    exact_steps: int
    clipped: float  # the share of a uniform policy's steps that the log cannot supply
    replayed: bool = True  # if not, learners run on halves of the log

    @property
    def exact(self) -> bool:
        return self.steps <= self.exact_steps


def require_clock(log: Log, asked: int | str | None) -> None:
    if _is_span(asked) and not log.timed:
        raise SettingError(
            f"--horizon {asked} needs a time column, to tell how fast rows arrive. Name one with "
            "--time, or give steps, log, or a multiple such as 4x."
        )


def _is_span(asked: int | str | None) -> bool:
    return isinstance(asked, str) and asked not in (EXACT, LOG) and split(asked)[1] in SECONDS


def steps_asked(log: Log, asked: int | str, timeline: Timeline) -> int:
    """A span is counted at the log's own rate of rows."""
    steps = float(asked) if isinstance(asked, int) else log.rows
    if asked == EXACT:
        steps = max(exact_steps(log), 1)
    elif isinstance(asked, str) and asked != LOG:
        amount, unit = split(asked)
        if unit in SECONDS and timeline.seconds is None:
            raise SettingError(
                f"--horizon {asked} needs dates or epoch times that differ, to tell how fast rows "
                f"arrive, and '{log.options.time}' has none. Give steps, log, or a multiple "
                "such as 4x."
            )
        steps *= amount * SECONDS[unit] / timeline.seconds if unit in SECONDS else amount  # type: ignore[operator]
    shown = (
        f"{asked:,} is" if isinstance(asked, int) else f"{asked} is {steps:,.6g} steps, which is"
    )
    if steps > MAX_SIMULATED_STEPS:
        raise LimitError(
            f"--horizon {shown} past the limit of {MAX_SIMULATED_STEPS:,} steps. "
            "Give a shorter one."
        )
    if round(steps) < 1:
        raise SettingError(f"--horizon {shown} under one step. Give a longer one.")
    return round(steps)


def exact_steps(log: Log) -> int:
    if not log.has_propensity:
        return max(1, log.rows // len(log.actions))
    # The margin forgives a propensity that was saved in single precision.
    product = log.rows * log.min_propensity
    return int(product + min(0.01 + product * 1e-7, product * 1e-6))


def beyond_replay(log: Log, steps: int) -> Horizon:
    return Horizon(steps, steps / log.rows, exact_steps(log), 0.0, replayed=False)


def choose_horizon(log: Log, asked: int | None) -> Horizon:
    """One for replay. Past the exact steps it is approximate."""
    exact = exact_steps(log)
    if not log.has_propensity:
        return beyond_replay(log, asked or exact)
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
