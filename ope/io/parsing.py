"""Files of one format, other than Parquet, are parsed in turn into one run of frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from ope.io.cells import typed
from ope.io.delimited import Delimited
from ope.io.dsjson import dsjson_events
from ope.io.events import Event
from ope.io.failures import reading
from ope.io.ipc import read_ipc
from ope.io.json_lines import read_json
from ope.io.settings import DECIMALS
from ope.io.staged import Parsed
from ope.io.text import Block, Places, blocks
from ope.io.vw import multi_line_events, single_line_events, vw_columns
from ope.io.yahoo import r6_columns, r6_events
from ope.numerics.arrays import Counts
from ope.settings.files import FileOptions

Reader = Callable[[Path], Iterable[tuple[pl.DataFrame, Counts | None]]]


@dataclass(frozen=True)
class Files:
    """A recipe: all that is needed to parse the files, here or on a worker."""

    kind: str
    paths: list[Path]
    partitions: pl.DataFrame  # a row for each file, or no columns
    options: FileOptions
    verbatim: frozenset[str]  # columns of lists, in which a comma is no part of a number

    def parse(self) -> Parsed:
        """Nothing is read until the frames are asked for."""
        parsed = Parsed()
        if self.kind in ("csv", "xlsx"):
            parsed.frames = self._cells(parsed)
        elif self.kind == "json":
            parsed.frames = self._each(partial(read_json, options=self.options), parsed)
        elif self.kind == "arrow":
            parsed.frames = self._each(lambda path: ((f, None) for f in read_ipc(path)), parsed)
        else:
            parsed.frames = self._events(parsed)
        return parsed

    def _cells(self, parsed: Parsed) -> Iterator[pl.DataFrame]:
        separators: set[str] = set()

        def read(path: Path) -> Iterable[tuple[pl.DataFrame, Counts]]:
            if self.kind == "xlsx":
                from ope.io.workbook import read_sheet

                return [read_sheet(path, self.options, parsed.notes)]
            reader = Delimited(path, self.options, parsed.notes)
            separators.add(reader.separator)
            return reader

        decimal = DECIMALS.get(self.options.decimal or "")
        return typed(self._each(read, parsed), decimal, separators, self.verbatim, parsed.notes)

    def _events(self, parsed: Parsed) -> Iterator[pl.DataFrame]:
        width = self.options.hash_width

        def events(path: Path) -> Iterator[Event]:
            lines = (line for block in blocks(path, self.options) for line in block.lines())
            if self.kind == "r6":
                return r6_events(lines, path)
            if self.kind == "dsjson":
                return dsjson_events(lines, path, width, parsed.notes)
            parse = single_line_events if self.kind == "vw" else multi_line_events
            return parse(lines, path, width)

        if self.kind == "r6":
            columns = r6_columns(self._blocks())
        else:
            columns = vw_columns(width)
            parsed.notes.append(f"Features are hashed to {width:,} numbers (--hash-width).")
            if self.kind != "vw":
                parsed.notes.append("An action is its place in the event's list, counted from 1.")
        yield from self._each(lambda path: columns.frames(events(path)), parsed)
        parsed.defaults.update(columns.defaults())
        parsed.idle = columns.idle()

    def _blocks(self) -> Iterator[Block]:
        for path in self.paths:
            with reading(path):
                yield from blocks(path, self.options)

    def _each(self, read: Reader, parsed: Parsed) -> Iterator[pl.DataFrame]:
        """Every file's frames, with the columns that its folders' names hold."""
        places = Places(self.paths, "row" if self.kind == "xlsx" else "line")
        placed = True
        for index, path in enumerate(self.paths):
            with reading(path):
                for frame, lines in read(path):
                    if lines is None:
                        placed = False
                    elif len(lines):
                        places.add(path, lines)
                    constants = [column for column in self.partitions if column.name not in frame]
                    yield frame.hstack([c.new_from_index(index, len(frame)) for c in constants])
        parsed.locate = places if placed else None
