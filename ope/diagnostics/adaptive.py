"""What adaptive-dr assumes: rewards that are stable, and rows whose order is known."""

from dataclasses import replace

import numpy as np

from ope.data import Log
from ope.diagnostics.caveat import Caveat
from ope.diagnostics.drift import check_drift
from ope.estimators import ADAPTIVE
from ope.models.survey import Survey
from ope.settings.run import Settings


def check_adaptive(
    log: Log, survey: Survey, settings: Settings, drift: list[Caveat]
) -> list[Caveat]:
    """The warnings of drift as they stand for this run, and one if the order is assumed."""
    if ADAPTIVE not in settings.estimators:
        return drift
    if not log.timed:
        message = (
            f"The log has no time column, so {ADAPTIVE} takes the file's order for the order in "
            "which the rows were logged, and drift is not checked. If the file was sorted by "
            "anything else, its values are biased. Name the time with --time."
        )
        return [Caveat("assumed-order", message)]
    drift = drift or _drift_where_logged(log, survey)
    unstable = (
        f" {ADAPTIVE} needs stable rewards: it weighs each policy's periods differently, so here "
        "its values are biased. Use -e dr without it, or a stretch of the log with no change."
    )
    return [
        replace(each, message=each.message + unstable, undermines=True)
        if each.code == "drift"
        else each
        for each in drift
    ]


def _drift_where_logged(log: Log, survey: Survey) -> list[Caveat]:
    """The test of drift again, with each action's periods weighted by their precision.

    By 1/p alone, the few rows from while an action was abandoned drown the many from while it was
    not, and those are the ones that adaptive-dr goes by. Inside a period the weights stay 1/p.
    """
    periods, tiny = survey.periods.copy(), np.finfo(float).tiny
    squares = periods["w2"]
    scale = periods["w"] / np.maximum(squares, tiny)
    # Each action keeps its Σ w², which the allowance for units is measured against.
    scale *= np.sqrt(squares.sum(axis=0) / np.maximum((scale**2 * squares).sum(axis=0), tiny))
    for name, power in {"w": 1, "wr": 1, "w2": 2, "w2r": 2, "w2r2": 2}.items():
        periods[name] *= scale**power
    reweighted = replace(log, has_propensity=False)  # the weights no longer add up to the rows
    return check_drift(reweighted, replace(survey, periods=periods), "time")
