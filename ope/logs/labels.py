"""Labels become small integers."""

import numpy as np
import polars as pl

from ope.arrays import Codes, Counts, read_only
from ope.compiled import kernel
from ope.logs.values import is_text, labels

DIRECT_SPAN = 2**16  # integers this close together index a table instead of being searched for


class Codebook:
    """Numbers labels as they are met."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.codes)

    def encode(self, series: pl.Series) -> Codes:
        """Each cell's code, or −1 where it has no label."""
        return _encode(series, self.codes, grow=True)


def look_up(series: pl.Series, known: tuple[str, ...]) -> Codes:
    """Each cell's index in `known`, or −1."""
    return _encode(series, {label: code for code, label in enumerate(known)}, grow=False)


def _encode(series: pl.Series, codes: dict[str, int], grow: bool) -> Codes:
    # Only one cell of each distinct value is turned into text.
    series = series.alias("")
    keys, low, span = _keys(series)
    keys = read_only(keys)
    slots, firsts = _first_cells(keys, low, span)
    found = labels(series.gather(firsts)).to_list()
    if grow:
        for label in found:
            if label is not None:
                codes.setdefault(label, len(codes))
    table = np.empty(span, np.int32)
    table[slots] = [codes.get(label, -1) for label in found]
    return _translate(keys, low, table)


def _keys(series: pl.Series) -> tuple[Counts, int, int]:
    """Integers in [low, low + span) that are equal only where the cells are."""
    if series.null_count() == len(series):
        return np.zeros(len(series), np.int64), 0, 1
    if is_text(series.dtype):
        if series.dtype == pl.String:
            series = series.cast(pl.Categorical(pl.Categories.random()))
        series = series.to_physical()
    wide = isinstance(series.dtype, pl.Int128 | pl.UInt128)
    if wide or not (series.dtype.is_integer() or series.dtype.is_float()):
        return _keys(labels(series))
    values = series.drop_nulls().to_numpy()
    low, high = values.min().item(), values.max().item()
    if high - low < DIRECT_SPAN and abs(low) < 2**52:  # false if there is a NaN
        keys = values.astype(np.int64, copy=False)
        if series.dtype.is_integer() or (keys == values).all():
            if series.null_count():
                keys = series.cast(pl.Int64).fill_null(int(high) + 1).to_numpy()
            return keys, int(low), int(high - low) + 2
    distinct = series.unique()
    places = series.replace_strict(distinct, pl.Series(np.arange(len(distinct))))
    return places.to_numpy(), 0, len(distinct)


@kernel
def _first_cells(keys: Counts, low: int, span: int) -> tuple[Counts, Counts]:
    seen = np.zeros(span, np.bool_)
    slots, firsts = np.empty(span, np.int64), np.empty(span, np.int64)
    count = 0
    for i in range(len(keys)):
        slot = np.uint64(keys[i] - low)
        if not seen[slot]:
            seen[slot] = True
            slots[count], firsts[count] = slot, i
            count += 1
    return slots[:count], firsts[:count]


@kernel
def _translate(keys: Counts, low: int, table: Codes) -> Codes:
    codes = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        codes[i] = table[np.uint64(keys[i] - low)]
    return codes
