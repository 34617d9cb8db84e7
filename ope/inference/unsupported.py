"""Sums over the choices that the log lacks: their probability, and the model's guess."""

import numpy as np

from ope.inference.moments import Moments
from ope.models.deficiency import Deficiency, is_deficient
from ope.numerics.arrays import Codes, Floats
from ope.numerics.compiled import bare_kernel
from ope.policies.fixed.rules import Choices
from ope.replay.rows import Rows
from ope.replay.trace import Trace

MASS, GUESS = TERMS = "unsupported", "unsupported·q"


def add_deficient(into: Moments, deficiency: Deficiency, rows: Rows, trace: Trace) -> None:
    _add_deficient(into.table, into.names.index(MASS), deficiency, rows, trace)


@bare_kernel
def _add_deficient(
    sums: Floats, first: int, deficiency: Deficiency, rows: Rows, trace: Trace
) -> None:
    """The weights average the supported mass. At a propensity of 1 they are that mass."""
    for visit in range(len(trace.row)):
        i = np.uint32(trace.row[visit])
        record = rows.records[i]
        if is_deficient(deficiency, record.propensity):
            weight = trace.probability[visit] / record.propensity
            cell, sampling = np.uint32(rows.cell[i]), rows.weight[i] if len(rows.weight) else 1.0
            sums[cell, first] += sampling * (1 - weight)
            sums[cell, first + 1] += sampling * (trace.expected[visit] - weight * record.predicted)


def add_unlogged(
    into: Moments, unlogged: Codes, rows: Rows, trace: Trace, choices: Choices, counted: Codes
) -> float:
    """A fixed policy's mass on actions that were never logged. The `counted` rows have theirs."""
    if choices.ndim == 1:
        mass = ((choices < 0) | np.isin(choices, unlogged)).astype(float)
        guess = mass * trace.expected
    elif len(unlogged):
        shares = np.broadcast_to(choices[:, unlogged], (len(rows.records), len(unlogged)))
        mass = shares.sum(axis=1)
        guess = (shares * rows.model[:, unlogged][rows.records["model_row"]]).sum(axis=1)
    else:
        return 0.0
    sampling = rows.weight if len(rows.weight) else 1.0
    total = float((mass * sampling).sum())
    for name, term in zip(TERMS, (mass, guess), strict=True) if total else ():
        term[counted] = 0
        sums = into[name]
        sums += np.bincount(rows.cell, term * sampling, sums.size).reshape(sums.shape)
    return total
