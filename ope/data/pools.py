"""The actions on offer in each row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ope.data.values import flatten, is_list, is_text
from ope.numerics.arrays import Codes, Counts, Mask
from ope.numerics.compiled import kernel


@dataclass(frozen=True)
class Pools:
    """Row i's list is codes[offsets[i] : offsets[i + 1]], in the order logged; −1 is a blank."""

    offsets: Counts
    codes: Codes

    @classmethod
    def of(cls, lengths: Counts, codes: Codes) -> Self:
        return cls(np.concatenate([[0], np.cumsum(lengths)]), codes)

    @property
    def lengths(self) -> Counts:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Counts:
        """The row of each code."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    def take(self, rows: slice | Counts) -> Self:
        starts, lengths = self.offsets[:-1][rows], self.offsets[1:][rows] - self.offsets[:-1][rows]
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self.of(lengths, self.codes[shifts + np.arange(len(shifts))])

    def mask(self, actions: int) -> Mask:
        mask = np.zeros((len(self.offsets) - 1, actions), np.bool_)
        named = self.codes >= 0
        mask[self.owners[named], self.codes[named]] = True
        return mask

    def survey(self, action: Codes, actions: int) -> tuple[Mask, Counts]:
        """Whether each list holds the row's action, and how many different actions it holds."""
        return _survey(self.offsets, self.codes, action, actions)


def find_separator(batches: Iterable[pl.Series]) -> str | None:
    """What divides lists that were saved as text. A comma may be part of a label beside `|`."""
    spaced = True
    for series in batches:
        if not is_text(series.dtype):
            return None
        text = series.cast(pl.String)
        for separator in "|;,":
            if text.str.contains(separator, literal=True).any():
                return separator
        # numpy prints [1 2] and ['a' 'b'], but "No E-Mail" is a single action.
        spaced = spaced and text.str.contains(r"^[\d\s.\[\]-]*$|^\s*\[").all()
    return " " if spaced else None


def read_pools(
    series: pl.Series, separator: str | None, code: Callable[[pl.Series], Codes]
) -> Pools:
    if is_list(series.dtype):
        items, lengths = flatten(series)
        return Pools.of(lengths, code(items))
    if not is_text(series.dtype):
        return Pools.of(np.ones(len(series), np.int64), code(series))
    # The same list tends to stand for many rows, and is split only once.
    text = series.cast(pl.String).fill_null("")
    distinct = text.unique(maintain_order=True)
    items, lengths = _split(distinct, separator)
    rows = text.replace_strict(distinct, pl.Series(np.arange(len(distinct)))).to_numpy()
    return Pools.of(lengths, code(items)).take(rows)


def _split(text: pl.Series, separator: str | None) -> tuple[pl.Series, Counts]:
    text = text.str.replace(r"(?s)^\s*[\[({](.*)[\])}]\s*$", "${1}")
    mark = {None: "", " ": r"\s"}.get(separator, separator)
    bare = rf"[^{mark}\s][^{mark}]*" if mark else r"\S.*"
    items, lengths = flatten(text.str.extract_all(rf"""'[^']*'|"[^"]*"|{bare}"""))
    return items.str.replace(r"""^'(.*)'$|^"(.*)"$""", "${1}${2}"), lengths


@kernel
def _survey(offsets: Counts, codes: Codes, action: Codes, actions: int) -> tuple[Mask, Counts]:
    holds, sizes = np.zeros(len(action), np.bool_), np.zeros(len(action), np.int64)
    last_row = np.full(actions, -1)
    for row in range(len(action)):
        for code in codes[offsets[row] : offsets[row + 1]]:
            if code >= 0 and last_row[code] != row:
                last_row[code] = row
                sizes[row] += 1
        holds[row] = action[row] >= 0 and last_row[action[row]] == row
    return holds, sizes
