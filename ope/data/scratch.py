"""Somewhere to put batches that may not fit in memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
import polars as pl

from ope.errors import LimitError

T = TypeVar("T")


class Shelf(Generic[T]):
    """Chunks in the order appended: the first `memory_bytes` in memory, the rest in a file.

    The file is open only during a call, so there can be thousands of shelves. It is removed by
    `close`, or failing that when the shelf is collected or the process exits.
    """

    def __init__(self, memory_bytes: int) -> None:
        self._room = memory_bytes
        self._held: list[T] = []
        self._offsets: list[int] = []
        self._file: _ScratchFile | None = None

    def append(self, batch: T) -> None:
        self._room -= max(_size(batch), 1)
        if self._room >= 0:
            self._held.append(batch)
            return
        try:
            self._file = self._file or _ScratchFile()
            with self._file.path.open("ab") as file:
                offset = file.tell()
                pickle.dump(batch, file, protocol=5)
        except OSError as error:
            raise LimitError(
                f"Cannot write a scratch file ({error.strerror}). "
                "Free some disk space, or set TMPDIR to a folder that has more."
            ) from error
        self._offsets.append(offset)

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __getitem__(self, index: int) -> T:
        if index < len(self._held):
            return self._held[index]
        offset = self._offsets[index - len(self._held)]
        assert self._file is not None
        with self._file.path.open("rb") as file:
            file.seek(offset)
            return pickle.load(file)

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))

    def close(self) -> None:
        self._held, self._offsets = [], []
        if self._file is not None:
            self._file.remove()
            self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _ScratchFile:
    """Only its owner can read or write it, which is what makes unpickling it safe."""

    def __init__(self) -> None:
        descriptor, name = tempfile.mkstemp(prefix="ope-")
        self.path = Path(name)
        self.remove = weakref.finalize(self, self.path.unlink, missing_ok=True)
        os.close(descriptor)


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, pl.DataFrame):
        return int(value.estimated_size())
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return sum(_size(part) for part in parts.values())
