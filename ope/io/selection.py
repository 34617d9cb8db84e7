"""Some of a source's rows, at no more than a bit for each."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ope.numerics.arrays import Mask


class Stretch(NamedTuple):
    start: int
    stop: int
    rows: int  # that are chosen
    bits: np.ndarray | None = None  # which they are, unless they are all

    @classmethod
    def of(cls, start: int, chosen: Mask) -> Self:
        """From the first row that is chosen to the last. There must be one."""
        first, stop = int(chosen.argmax()), len(chosen) - int(chosen[::-1].argmax())
        rows = int(np.count_nonzero(chosen))
        bits = None if rows == stop - first else np.packbits(chosen[first:stop])
        return cls(start + first, start + stop, rows, bits)

    def mask(self) -> Mask:
        if self.bits is None:
            return np.ones(self.rows, np.bool_)
        return np.unpackbits(self.bits, count=self.stop - self.start).view(np.bool_)


@dataclass(frozen=True, eq=False)
class Selection:
    stretches: list[Stretch]  # in the source's order
    among: int  # the source's rows

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.stretches)

    @property
    def is_unbroken(self) -> bool:
        return self.stretches[-1].stop - self.stretches[0].start == self.rows

    def source_row(self, index: int) -> int:
        """Which of the source's rows the chosen one with this index is."""
        for each in self.stretches:
            if index < each.rows:
                return each.start + int(np.flatnonzero(each.mask())[index])
            index -= each.rows
        raise IndexError(index)
