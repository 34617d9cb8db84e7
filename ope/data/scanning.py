"""Some of a source's columns, under their own names."""

from collections.abc import Iterator, Sequence

import polars as pl

from ope.data.values import cells
from ope.errors import LogError
from ope.io.schemas import named
from ope.io.source import Source

RUN_ROWS = 500_000


def select(source: Source, columns: Sequence[str]) -> pl.LazyFrame:
    return source.scan().select(named(source.schema, list(dict.fromkeys(columns))))


def column_runs(source: Source, column: str) -> Iterator[pl.Series]:
    """A column from its start, for a reader that may soon have seen enough."""
    for start in range(0, source.rows, RUN_ROWS):
        yield cells(source.collect(select(source, [column]).slice(start, RUN_ROWS)), column)


def changed(source: Source) -> LogError:
    return LogError(f"{source.name} changed while it was being read. Evaluate a copy of it.")
