"""Files of one format, other than Parquet, are parsed in turn into one run of frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ope.arrays import Counts
from ope.logs.file_options import FileOptions
from ope.logs.options import LogOptions
from ope.logs.sources.cells import typed
from ope.logs.sources.failures import reading
from ope.logs.sources.settings import DECIMALS
from ope.logs.sources.staged import Parsed
from ope.logs.sources.text import Places, open_bytes


@dataclass(frozen=True)
class Files:
    """A recipe: all that is needed to parse the files, here or on a worker."""

    kind: str
    paths: list[Path]
    partitions: pl.DataFrame  # a row for each file, or no columns
    options: FileOptions
    verbatim: frozenset[str]  # columns of lists, in which a comma is no part of a number

    @classmethod
    def of(
        cls, kind: str, paths: list[Path], partitions: pl.DataFrame, options: FileOptions
    ) -> "Files":
        """Only the file options are kept: the others may hold what does not pickle."""
        lists = [options.available] if isinstance(options, LogOptions) else []
        own = {name: getattr(options, name) for name in FileOptions.__dataclass_fields__}
        verbatim = frozenset(str(name).casefold() for name in lists if name)
        return cls(kind, paths, partitions, FileOptions(**own), verbatim)

    def parse(self) -> Parsed:
        """Nothing is read until the frames are asked for."""
        parsed = Parsed()
        semicolons: list[bool] = []
        parsed.frames = self._frames(parsed, semicolons)
        if self.kind in ("csv", "xlsx"):
            decimal = DECIMALS.get(self.options.decimal or "")
            parsed.frames = typed(parsed.frames, decimal, semicolons, self.verbatim, parsed.notes)
        return parsed

    def _frames(self, parsed: Parsed, semicolons: list[bool]) -> Iterator[pl.DataFrame]:
        places = Places(self.paths, "row" if self.kind == "xlsx" else "line")
        placed = True
        for index, path in enumerate(self.paths):
            with reading(path):
                for frame, lines in self._read(path, parsed, semicolons):
                    if lines is None:
                        placed = False
                    elif len(lines):
                        places.add(path, lines)
                    yield frame.with_columns(
                        column.new_from_index(index, frame.height)
                        for column in self.partitions
                        if column.name not in frame
                    )
        parsed.locate = places if placed else None

    def _read(
        self, path: Path, parsed: Parsed, semicolons: list[bool]
    ) -> Iterator[tuple[pl.DataFrame, Counts | None]]:
        if self.kind == "csv":
            from ope.logs.sources.delimited import Delimited

            reader = Delimited(path, self.options, parsed.notes)
            semicolons.append(reader.separator == ";")
            yield from reader
        elif self.kind == "json":
            from ope.logs.sources.json_lines import read_json

            yield from read_json(path, self.options)
        elif self.kind == "xlsx":
            from ope.logs.sources.workbook import read_sheet

            yield read_sheet(path, self.options, parsed.notes)
        elif self.kind == "arrow":
            yield from ((frame, None) for frame in _read_arrow(path))


def _read_arrow(path: Path) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    from ope.logs.sources.schemas import FRAME_ROWS

    with open_bytes(path) as file:
        seekable = file.read(6) == b"ARROW1"
    with open_bytes(path) as file:
        if seekable:
            reader = pa.ipc.open_file(file if file.seekable() else file.read())
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(file)
        held, rows = [], 0
        for batch in batches:
            batch.validate(full=True)  # polars trusts what it is given
            held.append(pl.DataFrame(batch))
            rows += batch.num_rows
            if rows >= FRAME_ROWS // 4:
                yield pl.concat(held, rechunk=True)
                held, rows = [], 0
        if held:
            yield pl.concat(held, rechunk=True)
