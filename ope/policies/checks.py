"""Whatever a user's code or columns call probabilities is checked before it is believed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ope.errors import PolicyError
from ope.numerics.arrays import Floats, Mask

TOLERANCE = 0.01  # probabilities that were rounded for export do not add up exactly


def as_probabilities(
    values: Any,
    shape: tuple[int, ...],
    available: Mask | None,
    title: str,
    place: Callable[[int], str],
) -> Floats:
    """Rows that add up to exactly 1, or an error that names the first that cannot."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape:
        given = f"shape {array.shape}" if array.ndim and array.size else repr(values)[:60]
        raise PolicyError(
            f"{title} must give one probability per action, in the order of the log's actions: "
            f"shape {shape}. It gave {given}."
        )
    rows = array.reshape(-1, shape[-1])
    totals = rows.sum(axis=1)
    faults = {
        "are missing, negative or not numbers": ~(rows >= 0).all(axis=1),
        "do not add up to 1": np.abs(totals - 1) > TOLERANCE,
    }
    if available is not None:
        faults["favour an action that is not on offer"] = ((rows > 0) & ~available).any(axis=1)
    for fault, wrong in faults.items():
        if wrong.any():
            first = int(wrong.argmax())
            shown = np.array2string(rows[first], precision=3, threshold=10)
            raise PolicyError(
                f"The probabilities of {title} {fault} in {place(first)}: {shown}. They must be "
                "0 or more, add up to 1, and be 0 for an action that is not available."
            )
    rows /= totals[:, None]
    return array
