"""The choice of a reader."""

from pathlib import Path
from typing import Any

import polars as pl

from ope.errors import LogError
from ope.logs.file_options import FileOptions
from ope.logs.sources.cells import typed
from ope.logs.sources.formats import detect
from ope.logs.sources.objects import open_object
from ope.logs.sources.parsing import Files
from ope.logs.sources.paths import input_paths, is_paths, partition_values, source_name
from ope.logs.sources.settings import check_applies, check_options
from ope.logs.sources.staged import StagedTable
from ope.logs.table import Table


def open_table(source: Any, options: FileOptions) -> Table:
    """Open any source that has rows. The caller closes the table."""
    check_options(options)
    if is_paths(source):
        table = _open_files(source, options)
    else:
        check_applies(options, "in-memory")
        table = open_object(source)
    if not sum(table.part_rows) or not table.schema:
        table.close()
        raise LogError(f"There are no rows in {table.name}.")
    table.notes = list(dict.fromkeys(table.notes))
    return table


def _open_files(source: Any, options: FileOptions) -> Table:
    paths = input_paths(source)
    kind = _one_format(paths, options)
    check_applies(options, kind)
    name, partitions = source_name(source), _partitions(paths, source)
    if kind == "parquet":
        from ope.logs.sources.parquet import ParquetTable

        return ParquetTable(name, paths, partitions)
    files = Files.of(kind, paths, partitions, options)
    return StagedTable(name, files.parse(), files.parse)


def _one_format(paths: list[Path], options: FileOptions) -> str:
    if not paths:
        raise LogError("No log was given. Give a file, a folder or a glob.")
    kinds = {detect(path, options): path for path in reversed(paths)}
    if "empty" in kinds:
        raise LogError(f"{kinds['empty']} is empty. Export it again, or leave it out.")
    if "duckdb" in kinds:
        raise LogError(
            f"{kinds['duckdb']} is a DuckDB database. Say what to read from it, "
            "as in --sql 'SELECT * FROM events'."
        )
    if len(kinds) > 1:
        (one, first), (other, second), *_ = kinds.items()
        raise LogError(
            f"The files are of different kinds: {first} is {one} and {second} is {other}. "
            "Choose one kind with a glob, or combine them with --sql."
        )
    return next(iter(kinds))


def _partitions(paths: list[Path], source: Any) -> pl.DataFrame:
    values = partition_values(paths, source)
    keys = dict.fromkeys(key for found in values for key in found)
    text = pl.DataFrame([pl.Series(key, [v.get(key) for v in values], pl.String) for key in keys])
    return next(typed([text], ".", (), (), []), text)
