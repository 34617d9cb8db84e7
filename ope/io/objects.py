"""Frames, tables and relations that are already in Python."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ope.errors import LogError
from ope.io.failures import reading
from ope.io.feedback import is_feedback, read_feedback
from ope.io.schemas import FRAME_ROWS
from ope.io.source import Source
from ope.io.staged import Parsed, StagedTable


def open_object(source: Any) -> Source:
    """Data in memory is not copied; a lazy source is run once, so that its row order holds."""
    library = type(source).__module__.partition(".")[0].lstrip("_")
    name = "the frame"
    with reading(name, "Give each column one type and a name of its own."):
        if isinstance(source, pl.LazyFrame):
            return StagedTable(name, Parsed(source.collect_batches(chunk_size=FRAME_ROWS)))
        if library == "duckdb" and hasattr(source, "columns"):
            batches = source.to_arrow_reader(FRAME_ROWS)
            return StagedTable("the relation", Parsed(map(pl.DataFrame, batches)))
        if isinstance(source, Mapping) and is_feedback(source):
            return StagedTable("the feedback dict", read_feedback(source), spill=False)
        if isinstance(source, pl.DataFrame):
            frame = source
        elif hasattr(source, "iloc") and hasattr(source, "columns"):
            frame = _from_pandas(source)
        elif library == "pyarrow" and hasattr(source, "column_names"):
            frame = pl.DataFrame(pl.from_arrow(source, rechunk=False))
        elif isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
            frame = pl.DataFrame(source)
        else:
            raise LogError(
                f"A {type(source).__name__} is not a log. Give a path, a list of paths, a polars "
                "or pandas frame, an Arrow table or a DuckDB relation."
            )
        return StagedTable(name, Parsed([frame]), spill=False)


def _from_pandas(source: Any) -> pl.DataFrame:
    import pyarrow as pa

    levels = [name for name in source.index.names if name is not None and name not in source]
    if levels:
        source = source.reset_index(levels)
    columns = []
    for name, values in source.items():
        try:
            array = pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            # Mixed objects, such as 1 beside "a", are read as a text file's cells would be.
            array = pa.array(values.astype("string"), from_pandas=True)
        columns.append(pl.Series(str(name), array))
    return pl.DataFrame(columns)
