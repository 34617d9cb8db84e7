"""The choice of a reader."""

from typing import Any

import polars as pl

from ope.logs.file_options import FileOptions
from ope.logs.sources.objects import open_object
from ope.logs.sources.paths import input_paths, is_paths, partition_values, source_name
from ope.logs.sources.staged import Parsed, StagedTable
from ope.logs.table import Table


def open_table(source: Any, options: FileOptions) -> Table:
    """Open any source. The caller closes the table."""
    if not is_paths(source):
        return open_object(source)
    files = input_paths(source)
    if files[0].suffix == ".csv":
        frames = [pl.read_csv(file, infer_schema_length=None, glob=False) for file in files]
        return StagedTable(source_name(source), Parsed(frames))
    from ope.logs.sources.parquet import ParquetTable

    return ParquetTable(source_name(source), files, pl.DataFrame(partition_values(files, source)))
