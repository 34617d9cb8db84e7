"""What every source becomes before its columns are given a meaning."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl


class Source(ABC):
    """Named, typed columns that can be read again and again, always in the same row order.

    A table pickles as a recipe, so that a worker can read the files for itself.
    """

    name: str  # for messages and reports
    schema: pl.Schema  # flat: a struct's fields are columns named "parent.child"
    part_rows: Sequence[int]  # the length of each run of rows that can be read alone
    defaults: Mapping[str, Any] = {}  # LogOptions that the format settles; the user's own win
    notes: Sequence[str] = ()  # what was decided while reading, in plain words

    @abstractmethod
    def frames(self, columns: Sequence[str], part: int | None = None) -> Iterator[pl.DataFrame]:
        """The columns of one part, or of all in turn, in frames of bounded size."""

    @property
    def rows(self) -> int:
        return sum(self.part_rows)

    def scan(self) -> pl.LazyFrame:
        """Every row and column. Run what is made of it with `collect` or `stream`."""
        return pl.concat(self.frames(self.schema.names())).lazy()

    def collect(self, plan: pl.LazyFrame) -> pl.DataFrame:
        """The result of a plan over `scan`. A damaged or changed file raises a LogError."""
        return plan.collect(engine="streaming")

    def stream(self, plan: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        """The same in order, at most this many rows at a time, in bounded memory."""
        return iter(self.collect(plan).iter_slices(rows))

    def locate(self, row: int) -> str:
        """Where a user finds the row with this index."""
        return f"row {row + 1:,}"

    def close(self) -> None:  # noqa: B027
        """Remove whatever was written to scratch space."""
