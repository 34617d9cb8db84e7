"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ope.errors import SettingError, listing
from ope.io.scratch import Scratch
from ope.stores import Place, Url, cause_of, locate


def check_output(
    where: str | os.PathLike[str], suffixes: Collection[str], inputs: Iterable[Place] = ()
) -> None:
    """Refuse, before the work starts, a path that cannot or must not be written."""
    path = locate(where)
    if path.suffix.lower() not in suffixes:
        raise SettingError(f"Cannot write {path}: its name must end in {listing(suffixes)}.")
    if isinstance(path, Url):
        _check_object(path, inputs)
        return
    files = (other for other in inputs if isinstance(other, Path))
    try:
        if not path.parent.is_dir():
            raise SettingError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if path.is_dir():
            raise SettingError(f"Cannot write {path}: it is a folder. Give a file's name.")
        if path.exists() and any(other.exists() and path.samefile(other) for other in files):
            raise SettingError(f"Cannot write {path}: it is one of the inputs. Give another name.")
    except OSError as error:
        raise _unwritable(path, error) from error
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise SettingError(f"Cannot write {path}: the folder {path.parent} is not writable.")


def _check_object(url: Url, inputs: Iterable[Place]) -> None:
    if url.on_the_web:
        raise SettingError(f"Cannot write {url}: give a path, or an s3://, gs:// or az:// URL.")
    if url in inputs:
        raise SettingError(f"Cannot write {url}: it is one of the inputs. Give another name.")
    try:
        if len(url.parts) == 1 or url.is_dir():
            raise SettingError(f"Cannot write {url}: it is a folder. Give a file's name.")
    except OSError as error:
        raise _unwritable(url, error) from error


@contextmanager
def replacing(where: str | os.PathLike[str] | Url) -> Iterator[Path]:
    """A local draft to write to, which takes the output's place if the block succeeds."""
    path = locate(where)
    if isinstance(path, Url):
        try:
            with Scratch() as scratch:
                yield (draft := scratch.path(path.suffix))
                path.upload(draft)
        except OSError as error:
            raise _unwritable(path, error) from error
        return
    # The suffix is kept for writers that choose a format by it.
    draft = path.with_name(f".ope-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def _unwritable(path: Place, error: OSError) -> SettingError:
    return SettingError(f"Cannot write {path}: {cause_of(error)}.")
