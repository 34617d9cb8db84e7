"""CSV and its relatives, as frames of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ope.errors import LogError
from ope.io import settings
from ope.io.cells import UNNAMED, tidy
from ope.io.failures import excerpt
from ope.io.header import SAMPLE_ROWS, Header, find_header, refuse_totals, usual_width
from ope.io.text import Block, blocks
from ope.numerics.arrays import Counts
from ope.settings.files import FileOptions

CANDIDATES = "\t;|,"  # a comma comes last, as it may be a decimal mark
DECLARATION = re.compile(r'(?i)\s*"?sep=([ -!#-~\t])"?[,;]*\n')
SAMPLE_CHARS = 2**20
RAGGED = "Rows of the wrong length"


@dataclass(frozen=True)
class _Record:
    line: int
    end: int  # the line after it
    cells: list[str]


class Delimited:
    """One file. Blocks with a row on every line go through Arrow; the rest, through `csv`."""

    def __init__(self, path: Path, options: FileOptions, notes: list[str]) -> None:
        self._path, self._options, self._notes = path, options, notes
        self._passed: Counter[str] = Counter()
        self._blocks = blocks(path, options)
        first = next(self._blocks, Block(1, ""))
        while first.text.count("\n") < SAMPLE_ROWS and (more := next(self._blocks, None)):
            first = Block(first.line, first.text + more.text)
        declared = DECLARATION.match(first.text)
        if declared:
            first = _from_line(first, first.line + declared[0].count("\n"))
        head = Block(first.line, first.text[: first.text.find("\n", SAMPLE_CHARS) + 1 or None])
        self.separator = settings.separator(options) or (declared[1] if declared else _sniff(head))
        sample = _sample(head, self.separator)
        self._header: Header = find_header([r.cells for r in sample], options, str(path), notes)
        start = sample[self._header.start - 1].end if self._header.start else first.line
        self._blocks = chain([_from_line(first, start)], self._blocks)
        names = self._header.names
        self._needed = max(
            (i + 1 for i, name in enumerate(names) if not name.startswith(UNNAMED)), default=1
        )

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Counts]]:
        """Frames, each with its rows' line numbers."""
        block = next(self._blocks, None)
        while block:
            following = next(self._blocks, None)
            block = _squeezed(block, self.separator)
            if following is None and self._options.skip_footer is None:
                self._check_totals(block)
            result = self._regular(block)
            if result is None:
                result, rest = self._irregular(block, following is None)
                if following:
                    following = Block(rest.line, rest.text + following.text)
            yield self._data(*result)
            block = following
        self._notes += [
            f"{what}: {count:,} in {self._path.name}." for what, count in self._passed.items()
        ]

    def _check_totals(self, block: Block) -> None:
        lines = block.text.rstrip('\n \t,;|"').rsplit("\n", SAMPLE_ROWS)
        tail = _sample(Block(1, "\n".join(lines[-SAMPLE_ROWS:]) + "\n"), self.separator)
        if tail:
            line = block.line + lines[0].count("\n") + len(lines) - 1
            refuse_totals([record.cells for record in tail], f"line {line:,} of {self._path}")

    def _regular(self, block: Block) -> tuple[pl.DataFrame, Counts] | None:
        text, names = block.text.rstrip("\n"), self._header.names
        last = text[text.rfind("\n") + 1 :]
        if last.count('"') % 2 or f'{self.separator} "' in text:
            return None
        data = text.encode() + b"\n"
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                arrow_csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != data.count(b"\n"):
            return None
        return pl.DataFrame(table), block.line + np.arange(table.num_rows)

    def _irregular(self, block: Block, last: bool) -> tuple[tuple[pl.DataFrame, Counts], Block]:
        """The block's rows, and what is left if it ends inside a quoted cell."""
        rows, lines = [], []
        done, end = block.line, block.line + block.text.count("\n")
        try:
            for record in _records(block, self.separator, strict=True):
                done = record.end
                if any(record.cells) and (cells := self._fitted(record, end)):
                    rows.append(cells)
                    lines.append(record.line)
        except csv.Error as error:
            if last or "end of data" not in str(error):
                raise LogError(
                    f"Line {done:,} of {self._path} has a quoted cell that does not end properly "
                    f"({error}). Close the quote, and double any that are inside it."
                ) from error
        schema = dict.fromkeys(self._header.names, pl.String)
        frame = pl.DataFrame(list(zip(*rows, strict=True)) or None, schema, orient="col")
        return (frame, np.array(lines, dtype=np.int64)), _from_line(block, done)

    def _fitted(self, record: _Record, end: int) -> list[str] | None:
        cells, width, how = record.cells, len(self._header.names), self._options.ragged_rows
        long, short = any(cells[width:]), len(cells) < self._needed
        if (long or short) and how == "skip":
            self._passed[f"{RAGGED} that were skipped"] += 1
            return None
        if long or (short and how is None):
            remedy = "leave such rows out with --ragged-rows skip"
            if short:
                remedy += ", or fill them with empty cells with --ragged-rows pad"
            if end - record.line <= 5:
                remedy += ". If it is a footer, use --skip-footer"
            raise LogError(
                f"Line {record.line:,} of {self._path} is ragged: it has {len(cells):,} cell(s) "
                f"where {self._needed if short else width:,} are expected "
                f"('{excerpt(self.separator.join(cells))}'). Mend it, or {remedy}. "
                f"If {self.separator!r} is not the separator, give --separator."
            )
        if short:
            self._passed[f"{RAGGED} that were padded"] += 1
        return cells[:width] + [""] * (width - len(cells))

    def _data(self, frame: pl.DataFrame, lines: Counts) -> tuple[pl.DataFrame, Counts]:
        """Without empty rows, or the headers that joining files end to end leaves."""
        frame = tidy(frame)
        drop = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        titles = [pl.nth(i).eq_missing(cell) for i, cell in enumerate(self._header.cells) if cell]
        if titles and frame.select(titles[0].any()).item():
            repeats = frame.select(pl.all_horizontal(titles)).to_series()
            if repeats.any():
                self._passed["Repeats of the header that were skipped"] += int(repeats.sum())
            drop |= repeats
        return (frame.filter(~drop), lines[~drop.to_numpy()]) if drop.any() else (frame, lines)


def _records(block: Block, separator: str, strict: bool) -> Iterator[_Record]:
    reader = csv.reader(
        io.StringIO(block.text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = block.line
    for cells in reader:
        end = block.line + reader.line_num
        yield _Record(line, end, [cell.strip() for cell in cells])
        line = end


def _sample(block: Block, separator: str) -> list[_Record]:
    """The first rows that hold something. A bad quote is reported when the rows are read."""
    sample: list[_Record] = []
    records = _records(_squeezed(block, separator), separator, strict=False)
    try:
        for record in islice((r for r in records if any(r.cells)), SAMPLE_ROWS):
            sample.append(record)
    except csv.Error:
        pass
    return sample


def _sniff(head: Block) -> str:
    """The separator that gives the most rows one length."""
    fits = {}
    for separator in CANDIDATES + " ":
        rows = [record.cells for record in _sample(head, separator)]
        width, share = usual_width(rows) if rows else (1, 0.0)
        fits[separator] = (share if width > 1 else 0.0, width)
    best = max(CANDIDATES, key=lambda separator: fits[separator][0])
    # Spaces are common inside cells, so they must do better on both counts.
    if all(space > other for space, other in zip(fits[" "], fits[best], strict=True)):
        return " "
    return best if fits[best][0] else ","


def _squeezed(block: Block, separator: str) -> Block:
    """Where spaces separate the cells, a run of them is one separator and none ends a line."""
    if separator != " ":
        return block
    text = re.sub("  +", " ", block.text).replace(" \n", "\n").replace("\n ", "\n")
    return Block(block.line, text.lstrip(" "))


def _from_line(block: Block, line: int) -> Block:
    return Block(line, block.text.split("\n", line - block.line)[-1])
