"""Parquet files, read in place where polars can take them as one table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ope.io.failures import POLARS_ERRORS, reading, unreadable
from ope.io.ipc import ARROW_ERRORS, checked_frame
from ope.io.layout import KEY, read_metadata
from ope.io.paths import find_row, with_folders
from ope.io.schemas import Headers, conform, flatten, frame_rows, gaps, named, unite
from ope.io.source import Recipe, Source, parts, scan_files, stamp
from ope.io.staging import stage

PANDAS_INDEX = "__index_level_0__"
FILE_COLUMN = "\0file"
# polars holds a row group whole: on one of 20 million rows it took twice pyarrow's memory and
# nine times its time.
MAX_GROUP_ROWS = 2**21


@dataclass(frozen=True)
class _File:
    path: Path
    stored: pl.Schema
    flat: pl.Schema  # under the names that the log's columns have
    renames: dict[str, str]
    group_rows: list[int]
    layout: bytes | None  # the metadata of a converted log


def open_parquet(name: str, paths: list[Path], folders: pl.DataFrame, check: bool = True) -> Source:
    """The union of the files' columns, and of those that their folders' names hold."""
    stamps = {path.absolute(): stamp(path) for path in paths}
    headers = Headers()
    files = [_describe(path, headers, check) for path in paths]
    counts = [sum(file.group_rows) for file in files]
    own = unite((file.flat for file in files), name)
    added = pl.DataFrame([column for column in folders if column.name not in own])
    schema = {**own, **added.schema}
    defaults, notes = read_metadata({file.path: file.layout for file in files})
    if stored := _one_table(files, folders):
        plan = _scan(list(stamps), stored, added)
        source = Source(name, plan.select(named(plan.collect_schema(), schema)), sum(counts))
        source.stamps = stamps
        source.group_rows = max(rows for file in files for rows in [1, *file.group_rows])
    else:
        frames = (
            conform(with_folders(frame, folders, index), schema, name)
            for index, file in enumerate(files)
            for frame in _frames(file)
        )
        source = stage(name, frames)
    filled = [file.flat for file in files if sum(file.group_rows)]
    source.notes = notes + gaps(filled, [column for column in own if column not in folders])
    source.defaults = defaults
    source.part_rows = parts(counts)
    source.recipe = Recipe(partial(open_parquet, name, list(stamps), folders, check=False))
    source.locator = partial(_place, list(stamps), counts) if len(paths) > 1 else None
    return source


def _describe(path: Path, headers: Headers, check: bool) -> _File:
    with reading(path, *ARROW_ERRORS), _open(path) as reader:
        meta, arrow = reader.metadata, reader.schema_arrow
        group_rows = [meta.row_group(index).num_rows for index in range(meta.num_row_groups)]
        if min(group_rows, default=0) < 0 or sum(group_rows) != meta.num_rows:
            raise unreadable(path, "its footer's row counts disagree")
        # polars verifies no checksums, and on a damaged page may print a panic or abort.
        for index in range(meta.num_columns if check and meta.num_rows else 0):
            if reader.reader.scan_contents([index]) != meta.num_rows:
                raise unreadable(path, "it does not hold the rows that its footer lists")
        # pyarrow's own ways to an empty table import pandas, which is slow.
        batch = pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in arrow], schema=arrow)
        layout = (meta.metadata or {}).get(KEY.encode())
    empty = checked_frame(batch, path)
    flat = flatten(empty)
    if flat.schema.get(PANDAS_INDEX, pl.Null()).is_integer():
        flat = flat.drop(PANDAS_INDEX)
    renames = headers.renames(flat.columns)
    return _File(path, empty.schema, flat.rename(renames).schema, renames, group_rows, layout)


def _one_table(files: list[_File], folders: pl.DataFrame) -> dict[str, pl.DataType] | None:
    """The stored columns, if one scan can read all the files. Slices of several are not cheap."""
    stored = {column: dtype for file in files for column, dtype in file.stored.items()}
    for file in files:
        if (
            file.renames
            or max(file.group_rows, default=0) > MAX_GROUP_ROWS
            or any(dtype != stored[column] for column, dtype in file.stored.items())
            or any(column in stored and column not in file.stored for column in folders.columns)
            or not all(map(_is_plain, file.stored.values()))
        ):
            return None
        with reading(file.path, *POLARS_ERRORS):
            if scan_files([file.path]).collect_schema() != file.stored:
                return None  # the two libraries see some rare types differently
    return stored


def _is_plain(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(_is_plain(field.dtype) for field in dtype.fields)
    return not isinstance(dtype, pl.BaseExtension)


def _scan(paths: list[Path], stored: dict[str, pl.DataType], folders: pl.DataFrame) -> pl.LazyFrame:
    plan = scan_files(
        paths,
        schema=stored,
        missing_columns="insert",
        include_file_paths=FILE_COLUMN if folders.width else None,
    )
    while any(dtype == pl.Struct for dtype in plan.collect_schema().values()):
        plan = plan.unnest(pl.selectors.struct(), separator=".")
    file, texts = pl.col(FILE_COLUMN), [path.as_posix() for path in paths]
    return plan.with_columns(file.replace_strict(texts, each).alias(each.name) for each in folders)


def _frames(file: _File) -> Iterator[pl.DataFrame]:
    with reading(file.path, *ARROW_ERRORS), _open(file.path) as reader:
        for batch in reader.iter_batches(frame_rows(file.flat.values())):
            yield flatten(checked_frame(batch, file.path)).rename(file.renames)


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(
        path, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True
    )


def _place(paths: list[Path], counts: list[int], row: int) -> str:
    index, offset = find_row(counts, row)
    return f"row {offset + 1:,} of {paths[index]}"
