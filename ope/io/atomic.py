"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ope.errors import SettingError, listing


def check_output(
    path: str | os.PathLike[str], suffixes: Collection[str], inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before the work starts, a path that cannot or must not be written."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise SettingError(f"Cannot write {path}: its name must end in {listing(suffixes)}.")
    try:
        if not path.parent.is_dir():
            raise SettingError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if path.is_dir():
            raise SettingError(f"Cannot write {path}: it is a folder. Give a file's name.")
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise SettingError(f"Cannot write {path}: it is one of the inputs. Give another name.")
    except OSError as error:
        raise _unwritable(path, error) from error
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise SettingError(f"Cannot write {path}: the folder {path.parent} is not writable.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden sibling to write to, which takes the place of `path` if the block succeeds."""
    path = Path(path)
    # The suffix is kept for writers that choose a format by it.
    draft = path.with_name(f".ope-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def _unwritable(path: Path, error: OSError) -> SettingError:
    return SettingError(f"Cannot write {path}: {error.strerror or error}.")
