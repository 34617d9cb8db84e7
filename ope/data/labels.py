"""Labels become small integers."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from ope.data.values import is_text, labels
from ope.numerics.arrays import Codes, Counts, read_only
from ope.numerics.compiled import kernel

DIRECT_SPAN = 2**16  # integers this close together index a table instead of being searched for


class Codebook:
    """Numbers labels as they are met."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self._met: dict[int | str | None, int] = {}  # the codes of plain cells, as they were stored

    def __len__(self) -> int:
        return len(self.codes)

    def encode(self, series: pl.Series) -> Codes:
        """Each cell's code, or −1 where it has no label."""
        return _encode(series, self._codes_of)

    def _codes_of(self, distinct: pl.Series) -> list[int]:
        plain = distinct.dtype.is_integer() or is_text(distinct.dtype)
        stored = distinct.to_list() if plain else []
        if plain and all(cell in self._met for cell in stored):
            return [self._met[cell] for cell in stored]
        codes = self.codes
        found = [-1 if x is None else codes.setdefault(x, len(codes)) for x in labels(distinct)]
        self._met.update(zip(stored, found, strict=False))
        return found


def look_up(series: pl.Series, known: tuple[str, ...]) -> Codes:
    """Each cell's index in `known`, or −1."""
    codes = {label: code for code, label in enumerate(known)}
    return _encode(series, lambda distinct: [codes.get(label, -1) for label in labels(distinct)])


def spellings(known: Iterable[str]) -> list[list[str]]:
    """The labels, gathered where they differ only in letter case or width, or a final stop."""
    alike = defaultdict(list)
    for label in known:
        alike[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    return list(alike.values())


def _encode(series: pl.Series, codes_of: Callable[[pl.Series], list[int]]) -> Codes:
    # Only one cell of each distinct value is turned into text.
    series = series.alias("")
    keys, low, span = _keys(series)
    keys = read_only(keys)
    slots, firsts = _first_cells(keys, low, span)
    table = np.empty(span, np.int32)
    table[slots] = codes_of(series.gather(firsts))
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
    values = (series.drop_nulls() if series.has_nulls() else series).to_numpy()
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
