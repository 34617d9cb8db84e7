"""An array that a user gives beside a log: a row for each of its rows, a column for each action."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from ope.data.batch import Batch
from ope.data.log import Log
from ope.data.names import find_column, is_column
from ope.data.values import numbers
from ope.errors import OpeError, listing
from ope.numerics.arrays import Codes, Counts, Floats


@dataclass(frozen=True, eq=False)
class RowArray:
    """It follows the rows as they were given, whichever are then dropped, cut or reordered."""

    values: np.ndarray  # rows × actions × positions; never written to
    origins: Counts  # by `Batch.row`
    positions: Codes | None  # likewise
    codes: Codes  # each column's action in the log, or −1

    @classmethod
    def of(cls, given: Any, log: Log, name: str, error: type[OpeError]) -> Self:
        origins, rows = log.origins()
        names = getattr(given, "columns", None)
        try:
            values = np.asarray(given)
            values = values if values.dtype.kind in "fiub" else values.astype(np.float64)
        except (TypeError, ValueError) as cause:
            raise error(f"{name} must hold only numbers: {cause}") from cause
        codes = _codes(names, values.shape[1], log) if values.ndim in (2, 3) else None
        if codes is None or len(values) != rows or not values.size:
            shape = rows, max(len(log.actions), _numbered(log))
            raise error(
                f"{name} has shape {values.shape}, and needs {shape}: a row for each of the "
                f"{rows:,} in {log.name}, even those that are left out, and a column for each "
                f"action ({listing(log.actions)}). A third axis may hold the positions."
            )
        values = values if values.ndim == 3 else values[:, :, None]
        several = values.shape[2] > 1
        positions = _positions(log, values.shape[2], len(origins), name, error) if several else None
        return cls(values, origins, positions, codes)

    def rows(self, batch: Batch) -> Floats:
        """A copy, with the array's own columns."""
        position = 0 if self.positions is None else self.positions[batch.row]
        return np.asarray(self.values[self.origins[batch.row], :, position], np.float64)

    def by_action(self, rows: Floats, actions: int) -> Floats:
        """In the order of the log's actions, and without those that it lacks."""
        placed = np.zeros((len(rows), actions))
        placed[:, self.codes[self.codes >= 0]] = rows[:, self.codes >= 0]
        return placed

    def place(self, batch: Batch, index: int) -> str:
        return f"the row at index {self.origins[batch.row[index]]:,}"


def _numbered(log: Log) -> int:
    """One more than the highest action, if all are whole numbers; else 0."""
    whole = all(
        x.isascii() and x.isdigit() and len(x) < 10 and str(int(x)) == x for x in log.actions
    )
    return max(map(int, log.actions)) + 1 if whole else 0


def _codes(names: Any, width: int, log: Log) -> Codes | None:
    """By the columns' names; or by the actions' own numbers; or else in sorted order."""
    count = len(log.actions)
    if names is not None:
        codes = log.action_codes(pl.Series([str(name) for name in names]))
        if sorted(codes[codes >= 0]) == list(range(count)):
            return codes
        if (codes >= 0).any() and list(names) != list(range(width)):
            return None  # some are named after actions, so their order is no guide
    if width == count:
        return np.arange(count, dtype=np.int32)
    # Actions numbered from 1 would fit a wider array too, but one column to the side.
    if 0 < _numbered(log) <= width and ("0" in log.actions or log.counts_from_zero):
        return log.action_codes(pl.Series(range(width)))
    return None


def _positions(log: Log, count: int, rows: int, name: str, error: type[OpeError]) -> Codes:
    """As in Open Bandit Pipeline, they count from 0."""
    start = f"{name} has a third axis, for {count} positions"
    if not is_column("position", log.schema.names()):
        raise error(f"{start}, and {log.name} has no column 'position' to say each row's.")
    column, found = find_column("position", log.schema.names(), ""), np.zeros(rows, np.int32)
    for batch in log.batches(columns=[column]):
        values = numbers(batch.cells(column))
        for at in np.flatnonzero(~np.isin(values, range(count)))[:1]:
            problem = f"is {values[at]:g}, but {start}, which count from 0"
            raise log.refusal(batch, column, int(at), problem)
        found[batch.row] = values
    return found
