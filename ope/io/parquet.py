"""Parquet files, read in place."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ope.errors import LogError
from ope.io.failures import reading
from ope.io.ipc import checked_frame
from ope.io.layout import KEY, read_metadata
from ope.io.schemas import (
    PART_ROWS,
    Headers,
    conform,
    flatten,
    frame_rows,
    gaps,
    leaves,
    unite,
)
from ope.io.source import Source

PANDAS_INDEX = "__index_level_0__"
DICTIONARY_BYTES = 2  # strings that take less than this per row have few distinct values


@dataclass(frozen=True)
class _File:
    path: Path
    stamp: tuple[int, int]
    schema: dict[str, pl.DataType]
    roots: dict[str, str]  # the stored column that holds each flat one
    renames: dict[str, str]
    coded: set[str]  # strings that are cheapest to read as categories
    group_rows: list[int]
    layout: bytes | None  # the metadata of a converted log


class ParquetTable(Source):
    """The union of the files' columns, and of those that their folders' names hold."""

    def __init__(self, name: str, paths: list[Path], partitions: pl.DataFrame) -> None:
        self.name = name
        headers = Headers()
        self._files = [_describe(path, headers) for path in paths]
        self._partitions = partitions
        stored = unite((file.schema for file in self._files), name)
        filled = [file for file in self._files if sum(file.group_rows)]
        self._coded = {c for c in stored if all(c in file.coded for file in filled)}
        self.schema = pl.Schema(
            {c: pl.Categorical() if c in self._coded else dtype for c, dtype in stored.items()}
            | {c: dtype for c, dtype in partitions.schema.items() if c not in stored}
        )
        self._parts = [
            (index, run) for index, file in enumerate(self._files) for run in _runs(file.group_rows)
        ]
        self.part_rows = [sum(self._files[i].group_rows[g] for g in run) for i, run in self._parts]
        self.defaults, notes = read_metadata({file.path: file.layout for file in self._files})
        own = [column for column in stored if column not in partitions]
        self.notes = notes + gaps([file.schema for file in filled], own)

    def frames(self, columns: Sequence[str], part: int | None = None) -> Iterator[pl.DataFrame]:
        schema = {name: self.schema[name] for name in columns}
        for index, groups in self._parts if part is None else [self._parts[part]]:
            with reading(self._files[index].path):
                yield from self._read(index, groups, schema)

    def _read(
        self, index: int, groups: list[int], schema: dict[str, pl.DataType]
    ) -> Iterator[pl.DataFrame]:
        file = self._files[index]
        if _stamp(file.path) != file.stamp:
            raise LogError(f"{file.path} changed while it was being read. Run again on a copy.")
        roots = {file.roots[name] for name in schema if name in file.roots}
        constants = [c for c in self._partitions if c.name in schema and c.name not in file.roots]
        size = frame_rows(schema.values())
        missing = sum(file.group_rows[group] for group in groups)
        with pq.ParquetFile(
            file.path,
            read_dictionary=list(self._coded & roots),
            pre_buffer=False,
            buffer_size=2**20,
            page_checksum_verification=True,
        ) as reader:
            for batch in reader.iter_batches(size, groups, list(roots)):
                rows = batch.num_rows
                missing -= rows
                frame = flatten(checked_frame(batch)).get_columns() if roots else []
                frame = [each.alias(file.renames.get(each.name, each.name)) for each in frame]
                frame += [column.new_from_index(index, rows) for column in constants]
                yield conform(pl.DataFrame(frame), schema, rows)
        if missing:
            raise ValueError("it does not hold the rows that its footer lists")

    def locate(self, row: int) -> str:
        if len(self._files) == 1:
            return super().locate(row)
        starts = [0, *accumulate(sum(file.group_rows) for file in self._files)]
        index = bisect_right(starts, row) - 1
        return f"row {row - starts[index] + 1:,} of {self._files[index].path}"


def _describe(path: Path, headers: Headers) -> _File:
    with reading(path), pq.ParquetFile(path) as reader:
        meta = reader.metadata
        # pyarrow's own ways to an empty table import pandas, which is slow.
        columns = [pa.nulls(0, field.type) for field in reader.schema_arrow]
        empty = checked_frame(pa.RecordBatch.from_arrays(columns, schema=reader.schema_arrow))
        if empty.schema.get(PANDAS_INDEX, pl.Null()).is_integer():
            empty = empty.drop(PANDAS_INDEX)
        roots = {leaf.name: column.name for column in empty for leaf in leaves(column)}
        renames = headers.renames(roots)
        roots = {renames.get(name, name): root for name, root in roots.items()}
        schema = dict(flatten(empty).rename(renames).schema)
        group_rows = [meta.row_group(i).num_rows for i in range(meta.num_row_groups)]
        if min(group_rows, default=0) < 0 or sum(group_rows) != meta.num_rows:
            raise ValueError("its footer's row counts disagree")
        coded = set()
        if meta.num_rows:
            group = meta.row_group(group_rows.index(max(group_rows)))
            for chunk in map(group.column, range(meta.num_columns)):
                small = chunk.total_uncompressed_size < DICTIONARY_BYTES * group.num_rows
                if small and empty.schema.get(chunk.path_in_schema) == pl.String:
                    coded.add(chunk.path_in_schema)
        layout = (meta.metadata or {}).get(KEY.encode())
        return _File(
            path.absolute(), _stamp(path), schema, roots, renames, coded, group_rows, layout
        )


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _runs(group_rows: list[int]) -> list[list[int]]:
    """Consecutive row groups, gathered into parts."""
    runs: list[list[int]] = []
    room = 0
    for group, rows in enumerate(group_rows):
        if rows > room:
            runs.append([])
            room = PART_ROWS
        if rows:
            runs[-1].append(group)
            room = max(room - rows, 0)
    return runs
