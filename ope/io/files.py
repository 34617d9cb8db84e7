"""Some files of one format become one table."""

from pathlib import Path
from typing import Any

import polars as pl

from ope.errors import LogError
from ope.io.cells import ColumnTypes
from ope.io.formats import detect
from ope.io.parquet import open_parquet
from ope.io.parsing import Parser
from ope.io.paths import partition_values, source_name
from ope.io.settings import RowTest
from ope.io.source import Source
from ope.settings.files import FileOptions


def one_format(paths: list[Path], options: FileOptions) -> str:
    """The format that all the files share."""
    if not paths:
        raise LogError("No log was given. Give a file, a folder or a glob.")
    kinds = {detect(path, options): path for path in reversed(paths)}
    if "empty" in kinds:
        raise LogError(f"{kinds['empty']} is empty. Export it again, or leave it out.")
    if len(kinds) > 1:
        (one, first), (other, second), *_ = reversed(kinds.items())
        raise LogError(
            f"The files are of different kinds: {first} is {one} and {second} is {other}. "
            "Choose one kind with a glob, or combine them with --sql."
        )
    return next(iter(kinds))


def open_files(
    source: Any,
    paths: list[Path],
    kind: str,
    options: FileOptions,
    is_row: RowTest | None,
    verbatim: frozenset[str] = frozenset(),
) -> Source:
    """Parquet is read in place; anything else is parsed now, once."""
    name = source_name(source)
    if kind == "duckdb":
        raise LogError(
            f"{name} is a DuckDB database. Say what to read from it, "
            "as in --sql 'SELECT * FROM events'."
        )
    folders = _folder_columns(paths, source)
    if kind == "parquet":
        return open_parquet(name, paths, folders)
    return Parser(name, kind, paths, folders, options, verbatim, is_row).parse()


def _folder_columns(paths: list[Path], source: Any) -> pl.DataFrame:
    """A row for each file, or no columns."""
    values = partition_values(paths, source)
    keys = dict.fromkeys(key for found in values for key in found)
    text = pl.DataFrame([pl.Series(key, [v.get(key) for v in values], pl.String) for key in keys])
    return ColumnTypes(".", is_label=bool).typed(text)
