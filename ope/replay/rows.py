"""A batch, packed for compiled code that visits its rows in random order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ope.data import GROUPS, Batch
from ope.models.predictions import Predictions
from ope.numerics.arrays import Codes, Counts, Floats, Mask, aligned_empty, read_only
from ope.numerics.compiled import bare_kernel
from ope.numerics.lanes import LANES

# Side by side in 32 bytes, so that a visit touches one cache line. An unknown propensity is
# infinite, which makes every weight 0 and leaves the reward model to speak.
RECORD = np.dtype(
    [(name, "f8") for name in ("reward", "propensity", "predicted")]
    + [(name, "u4") for name in ("action", "model_row")],
    align=True,
)


class Rows(NamedTuple):
    """An array with one row stands for all rows."""

    records: NDArray[np.void]
    model: Floats  # expected rewards: model[model_row, action]
    few_models: Floats  # the same as actions × LANES, if it has no more rows than that; else empty
    model_total: Floats  # over the actions, where that saves a learner time; else empty
    cell: Codes  # where a row's terms are summed, among segments × groups
    weight: Floats  # of sampling; empty if there is none
    outcomes: Floats  # rows × outcomes, which are scored and never learnt from
    rewards: Floats  # rows × actions in a simulation; else empty
    delay: Counts  # in steps
    context: Floats
    action_features: Floats
    available: Mask


def new_rows(records: NDArray[np.void], model: Floats, **given: Any) -> Rows:
    """What is not given is filled in, and every array gets the type that is compiled for."""
    n_actions = model.shape[1]
    few_models = np.zeros((n_actions if len(model) <= LANES else 0, LANES))
    if len(few_models):
        few_models[:, : len(model)] = model.T
    arrays: dict[str, Any] = {
        "records": records,
        "model": model,
        "few_models": few_models,
        "model_total": np.zeros(0),
        "cell": np.zeros(0, dtype=np.int32),
        "weight": np.zeros(0),
        "outcomes": np.zeros((0, 0)),
        "rewards": np.zeros((0, 1)),
        "delay": np.zeros(1, dtype=np.int64),
        "context": np.zeros((1, 0)),
        "action_features": np.zeros((1, n_actions, 0)),
        "available": np.ones((1, n_actions), dtype=bool),
    }
    arrays |= {name: array for name, array in given.items() if array is not None}
    return Rows(**{name: read_only(array) for name, array in arrays.items()})


def pack(batch: Batch, predictions: Predictions, **given: Any) -> Rows:
    records = aligned_empty((len(batch),), RECORD)
    columns: Any = batch.action, batch.reward, batch.propensity, *predictions
    _fill(records, *map(read_only, columns))
    cell = batch.group if batch.segment is None else batch.group + batch.segment * np.int32(GROUPS)
    extras = {"cell": cell, "weight": batch.weight, "available": batch.available}
    extras["outcomes"] = batch.outcomes
    return new_rows(records, predictions.table, **extras | given)


@bare_kernel
def _fill(
    records: Any, action: Codes, reward: Floats, propensity: Floats, model: Floats, row: Codes
) -> None:
    for i in range(len(records)):
        record = records[i]
        record.reward, record.action, record.model_row = reward[i], action[i], row[i]
        record.propensity = np.inf if np.isnan(propensity[i]) else propensity[i]
        record.predicted = model[np.uint32(row[i]), np.uint32(action[i])]
