"""Frames kept in order: in memory while they are few, then in a scratch file."""

import io
import tempfile
from collections.abc import Collection, Iterable, Iterator
from threading import Lock
from typing import IO, Any

import polars as pl

from ope.errors import LimitError

MEMORY_BYTES = 128 * 2**20

Extents = dict[str, tuple[int, int]]  # where each column starts in the file, and its length


class Spool:
    """Columns are stored apart, so that reading a few costs no more than those few.

    The file has no name, so the system removes it however the process ends.
    """

    def __init__(self, frames: Iterable[pl.DataFrame], spill: bool = True) -> None:
        self.rows: list[int] = []
        self.schemas: list[pl.Schema] = []
        self._pieces: list[pl.DataFrame | Extents] = []
        self._file: IO[bytes] | None = None
        self._lock = Lock()
        held = 0.0
        try:
            for frame in filter(len, frames):
                # A string costs a 16-byte view, which the estimate leaves out.
                held += frame.estimated_size() + 16 * len(frame) * frame.dtypes.count(pl.String())
                self.rows.append(len(frame))
                self.schemas.append(frame.schema)
                self._pieces.append(self._write(frame) if spill and held > MEMORY_BYTES else frame)
        except BaseException:
            self.close()
            raise

    def _write(self, frame: pl.DataFrame) -> Extents:
        extents = {}
        try:
            self._file = self._file or tempfile.TemporaryFile(prefix="ope-")  # noqa: SIM115
            for column in frame:
                data = column.to_frame().write_ipc(None, compression="lz4").getbuffer()
                extents[column.name] = self._file.tell(), self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise LimitError(
                f"Cannot write a scratch file ({error.strerror}). "
                "Set TMPDIR to a folder with more room, or convert the log to Parquet."
            ) from error
        return extents

    def read(self, index: int, columns: Collection[str] | None = None) -> pl.DataFrame:
        """One frame, with at least those of the columns that it has."""
        piece = self._pieces[index]
        if isinstance(piece, pl.DataFrame):
            return piece
        wanted = (extent for name, extent in piece.items() if columns is None or name in columns)
        return pl.DataFrame([self._column(*extent) for extent in wanted])

    def _column(self, start: int, length: int) -> pl.Series:
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            data = self._file.read(length)
        return pl.read_ipc(io.BytesIO(data)).to_series()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.read, range(len(self.rows)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (list(self),)

    def close(self) -> None:
        """Give the scratch space back."""
        if self._file:
            self._file.close()

    __del__ = close
