"""A folder under TMPDIR for what does not fit in memory."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Self

from ope.errors import LimitError


class Scratch:
    """Made when first needed. Removed by `close`, or else when it is collected or at exit."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = count()

    def path(self, suffix: str = ".parquet") -> Path:
        """A name in the folder that nothing has yet."""
        with writing():
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="ope-")
        return Path(self._folder.name, f"{next(self._numbers)}{suffix}")

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()
            self._folder = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def writing() -> Iterator[None]:
    """Around a write to scratch space, by Python or polars: a full disk is a LimitError."""
    from polars.exceptions import ComputeError  # --help imports this file, and not polars

    try:
        yield
    except (OSError, ComputeError) as error:
        # polars may wrap the system's error in one of its own.
        wrapped = re.search(r"(\w[\w /]*) \(os error \d+\)", str(error))
        if not wrapped and not isinstance(error, OSError):
            raise
        cause = wrapped[1] if wrapped else getattr(error, "strerror", None) or error
        raise LimitError(
            f"Cannot write a scratch file ({cause}). "
            "Free some disk space, or set TMPDIR to a folder that has more."
        ) from error
