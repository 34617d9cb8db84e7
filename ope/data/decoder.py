"""The role columns of some rows become arrays, and each row is checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from ope.data.batch import GROUPS
from ope.data.hashing import spread_labels
from ope.data.labels import Codebook
from ope.data.pools import Pools, find_separator, read_pools
from ope.data.roles import role_columns
from ope.data.times import find_clock
from ope.data.values import blank, cells, numbers
from ope.errors import LimitError
from ope.io.source import Source
from ope.limits import MAX_ACTIONS, MAX_REWARD, MAX_SEGMENTS, MAX_WEIGHT
from ope.numerics.arrays import Counts, Floats, Mask
from ope.settings.columns import LogOptions

PIECE_ROWS = 2**18
PIECE_ROWS_WITH_POOLS = 2**14


@dataclass(frozen=True)
class Piece:
    """A run of the source's rows, invalid ones included, with codes as the decoder met them."""

    start: int  # index in the source
    arrays: dict[str, np.ndarray]  # by the name of the Batch field
    pools: Pools | None
    kept: Counts | None  # the valid rows, or None if all are

    def __len__(self) -> int:
        return len(self.arrays["action"] if self.kept is None else self.kept)


@dataclass(frozen=True)
class Fault:
    """Rows that break one rule."""

    role: str
    rule: str
    rows: Mask


class Decoder:
    """Gives the same pieces each time it reads a part, in any process."""

    def __init__(self, table: Source, options: LogOptions, seed: int) -> None:
        self.table, self.seed = table, seed
        self.columns = role_columns(options)
        self.uniform = options.propensity == "uniform"
        self.starts = np.cumsum([0, *table.part_rows]).tolist()
        self.actions, self.segments = Codebook(), Codebook()
        self.clocks, order = {}, options.date_order
        for role in ("time", "reward_time"):
            if role in self.columns:
                self.clocks[role] = find_clock(self.columns[role], self._batches(role), order)
                order = order or self.clocks[role].order
        pooled = "available" in self.columns
        self.separator = find_separator(self._batches("available")) if pooled else None
        self.piece_rows = PIECE_ROWS_WITH_POOLS if pooled else PIECE_ROWS

    def read(self, part: int) -> Iterator[tuple[Piece, list[Fault], pl.DataFrame]]:
        start = self.starts[part]
        for frame in self.table.frames(list(dict.fromkeys(self.columns.values())), part):
            for rows in frame.iter_slices(self.piece_rows):
                yield *self._decode(rows, start), rows
                start += len(rows)

    def _batches(self, role: str) -> Iterator[pl.Series]:
        column = self.columns[role]
        return (cells(frame, column) for frame in self.table.frames([column]))

    def _decode(self, frame: pl.DataFrame, start: int) -> tuple[Piece, list[Fault]]:
        series = {role: cells(frame, column) for role, column in self.columns.items()}
        arrays: dict[str, np.ndarray] = {"action": self._actions(series["action"], "action")}
        for role in ("reward", "propensity", "weight"):
            if role in series:
                arrays[role] = numbers(series[role])
        for role, clock in self.clocks.items():
            arrays[role] = clock.seconds(series[role])
        if "unit" in series:
            arrays["group"] = spread_labels(series["unit"], self.seed, GROUPS)
        if "by" in series:
            arrays["segment"] = self._segments(series["by"])
        faults = list(_faults(arrays, series))

        pools = None
        if "available" in series:
            code = partial(self._actions, role="available")
            pools = read_pools(series["available"], self.separator, code)
            holds, sizes = pools.survey(arrays["action"], len(self.actions))
            faults.append(Fault("available", "the list must hold the logged action", ~holds))
            if self.uniform:
                arrays["propensity"] = 1 / np.maximum(sizes, 1)

        faults = [fault for fault in faults if fault.rows.any()]
        kept = np.flatnonzero(~np.any([f.rows for f in faults], axis=0)) if faults else None
        return Piece(start, arrays, pools, kept), faults

    def _actions(self, series: pl.Series, role: str) -> np.ndarray:
        codes = self.actions.encode(series)
        if len(self.actions) > MAX_ACTIONS:
            raise LimitError(
                f"Column '{self.columns[role]}' holds more than {MAX_ACTIONS:,} different "
                f"actions, which is the limit. If it is an id of users or rows, name the right "
                f"column with --{role}; otherwise group the actions first, with --sql."
            )
        return codes

    def _segments(self, series: pl.Series) -> np.ndarray:
        codes = self.segments.encode(series)
        if len(self.segments) > MAX_SEGMENTS:
            raise too_many_segments(self.columns["by"])
        return codes


def too_many_segments(column: str) -> LimitError:
    return LimitError(
        f"Column '{column}' has more than {MAX_SEGMENTS} values, which is the limit for --by. "
        "Choose a coarser column, or make one with --sql."
    )


def _faults(arrays: dict[str, np.ndarray], series: dict[str, pl.Series]) -> Iterator[Fault]:
    largest = np.finfo(float).max
    for role, name in (("action", "action"), ("unit", "group")):
        if name in arrays and arrays[name].min() < 0:
            yield Fault(role, f"every row needs its {role}", arrays[name] < 0)
    for role, low, high, rule in (
        ("reward", -MAX_REWARD, MAX_REWARD, "a reward must be a finite number"),
        ("propensity", 1 / MAX_WEIGHT, 1.0, "a propensity must be a number in (0, 1]"),
        ("weight", 0.0, MAX_WEIGHT, "a weight must be a finite number, 0 or more"),
        ("time", -largest, largest, "a time must be a date or a number"),
    ):
        if role in arrays and not _all_within(arrays[role], low, high):
            values = arrays[role]
            wrong = ~((values >= low) & (values <= high))
            extreme = wrong & np.isfinite(values) & (values != 0)
            extreme &= (np.abs(values) > MAX_WEIGHT) | (np.abs(values) < 1 / MAX_WEIGHT)
            yield Fault(role, rule, wrong & ~extreme)
            yield Fault(role, f"a {role} must lie between {low:g} and {high:g}", extreme)
    if "reward_time" in arrays:
        known = arrays["reward_time"]
        unread = ~np.isfinite(known) & ~blank(series["reward_time"])
        yield Fault("reward_time", "a time must be a date or a number", unread)
        yield Fault("reward_time", "a reward cannot precede its action", known < arrays["time"])


def _all_within(values: Floats, low: float, high: float) -> bool:
    """False if there is a NaN too, since the minimum is then NaN."""
    return bool(values.min() >= low and values.max() <= high)
