"""The validated rows, kept so that later passes need not decode them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from ope.data.batch import GROUPS, Batch
from ope.data.census import Census
from ope.data.decoder import Decoder, Piece
from ope.data.hashing import spread
from ope.data.pools import Pools
from ope.data.scratch import Shelf
from ope.errors import LogError
from ope.io.source import Source
from ope.numerics.arrays import Counts
from ope.numerics.compiled import take_codes
from ope.settings.columns import LogOptions

BATCH_BYTES = 16 * 2**20
BATCH_ROWS = 2**16


@dataclass(frozen=True)
class SourceRows:
    """A batch, with what else the encoders of features need to know about its rows."""

    batch: Batch
    frame: pl.DataFrame
    pools: Pools | None
    source: slice | Counts  # the rows' indices in the table
    table: Source

    def take(self, rows: Counts) -> Self:
        frame = self.frame[rows] if self.frame.width else self.frame
        pools = self.pools and self.pools.take(rows)
        return type(self)(self.batch.take(rows), frame, pools, self._indices[rows], self.table)

    def error(self, column: str, row: int, problem: str) -> LogError:
        place = self.table.locate(int(self._indices[row]))
        return LogError(f"Column '{column}' at {place} {problem}.")

    @property
    def _indices(self) -> Counts:
        return np.r_[self.source]


class Store:
    """A position counts the valid rows in file order, from 0."""

    def __init__(self, table: Source, options: LogOptions, seed: int, shelf: Shelf[Piece]) -> None:
        self.table, self.seed = table, seed
        self._decoder = Decoder(table, options, seed)
        self._shelf: Shelf[Piece] | None = shelf
        self.census = census = Census(self._decoder, options.drop_invalid)
        self.part_starts, self._part_pieces, self._piece_starts = [0], [0], [0]
        for part in range(len(table.part_rows)):
            for piece, faults, frame in self._decoder.read(part):
                census.add(piece, faults, frame)
                shelf.append(piece)
                self._piece_starts.append(census.rows)
            self.part_starts.append(census.rows)
            self._part_pieces.append(len(shelf))
        self.rows, self.newest_first = census.rows, census.newest_first
        self.actions, self._action_index, self.first_seen = census.actions()
        self.segments, self._segment_index = census.segments()
        self.mask_bytes = 0 if options.available is None else len(self.actions)
        self.constant_propensity = np.nan
        if isinstance(options.propensity, float):
            self.constant_propensity = options.propensity
        elif options.propensity == "uniform" and options.available is None and self.actions:
            self.constant_propensity = 1 / len(self.actions)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_shelf": None, "census": None}

    def close(self) -> None:
        """Only the store that opened the table may close it: a copy shares its scratch files."""
        if self._shelf is not None:
            self._shelf.close()
            self._shelf = None
            self.table.close()

    def read(
        self,
        columns: Sequence[str] = (),
        numbers: int = 0,
        part: int | None = None,
        positions: Counts | None = None,
    ) -> Iterator[SourceRows]:
        """All rows, or those at the sorted positions. The caller adds `numbers` to each row."""
        row_bytes = 8 * max(numbers, len(columns), 1) + self.mask_bytes
        step = min(max(BATCH_BYTES // row_bytes, 1), BATCH_ROWS)
        parts = range(len(self.table.part_rows))
        for each in parts if part is None else [parts[part]]:
            cursor = _Cursor(self.table, columns, each, self._decoder.starts[each])
            for start, piece, wanted in self._pieces(each, positions):
                for low in range(0, len(wanted), step):
                    yield self._stored(piece, start, wanted[low : low + step], cursor)

    def _pieces(
        self, part: int, positions: Counts | None
    ) -> Iterator[tuple[int, Piece, range | Counts]]:
        """Each piece that holds a wanted row, its first position, and which of its rows."""
        decoded = (piece for piece, _, _ in self._decoder.read(part))
        for index in range(self._part_pieces[part], self._part_pieces[part + 1]):
            start, stop = self._piece_starts[index : index + 2]
            wanted: range | Counts = range(stop - start)
            if positions is not None:
                low, high, end = np.searchsorted(
                    positions, [start, stop, self.part_starts[part + 1]]
                )
                if low == end:
                    return
                wanted = positions[low:high] - start
            if self._shelf is None:
                piece = next(decoded, None)
                if piece is None or len(piece) != stop - start:
                    raise _changed(self.table)
                yield start, piece, wanted
            elif len(wanted):
                yield start, self._shelf[index], wanted

    def _stored(
        self, piece: Piece, start: int, wanted: range | Counts, cursor: "_Cursor"
    ) -> SourceRows:
        at: slice | Counts
        if isinstance(wanted, range):
            at = slice(wanted.start, wanted.stop)
            row = np.arange(start + wanted.start, start + wanted.stop)
        else:
            at, row = wanted, start + wanted
        if piece.kept is not None:
            at = piece.kept[at]
        if self.newest_first:
            row = self.rows - 1 - row

        arrays = {name: values[at] for name, values in piece.arrays.items()}
        arrays["action"] = take_codes(self._action_index, arrays["action"])
        if "segment" in arrays:
            arrays["segment"] = self._segment_index.take(arrays["segment"])
        if "group" not in arrays:
            arrays["group"] = spread(row, self.seed, GROUPS)
        if "propensity" not in arrays:
            arrays["propensity"] = np.full(len(row), self.constant_propensity)
        pools = None
        if piece.pools is not None:
            pools = piece.pools.take(at)
            pools = replace(pools, codes=self._action_index.take(pools.codes))
            arrays["available"] = pools.mask(len(self.actions))
        first = piece.start
        source = slice(first + at.start, first + at.stop) if isinstance(at, slice) else first + at
        batch = Batch(row=row, frame=None, **arrays)
        return SourceRows(batch, cursor.take(source), pools, source, self.table)


class _Cursor:
    """Reads a part's columns forwards, whatever the size of the frames that they come in."""

    def __init__(self, table: Source, columns: Sequence[str], part: int, start: int) -> None:
        self._table, self._columns, self._part = table, list(columns), part
        self._frames: Iterator[pl.DataFrame] | None = None
        self._frame, self._start = pl.DataFrame(), start

    def take(self, rows: slice | Counts) -> pl.DataFrame:
        if not self._columns:
            return self._frame
        self._frames = self._frames or iter(self._table.frames(self._columns, self._part))
        last = rows.stop - 1 if isinstance(rows, slice) else rows[-1]
        found = []
        while True:
            start, stop = self._start, self._start + len(self._frame)
            if isinstance(rows, slice):
                if rows.start < stop:
                    found.append(self._frame[max(rows.start - start, 0) : rows.stop - start])
            elif len(inside := rows[slice(*np.searchsorted(rows, [start, stop]))]):
                found.append(self._frame[inside - start])
            if last < stop:
                return pl.concat(found) if len(found) > 1 else found[0]
            frame = next(self._frames, None)
            if frame is None:
                raise _changed(self._table)
            self._frame, self._start = frame, stop


def _changed(table: Source) -> LogError:
    return LogError(f"{table.name} changed while it was being read. Evaluate a copy of it.")
