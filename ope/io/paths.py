"""Paths, URLs, globs and folders become a list of files in natural order."""

import glob
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from ope.errors import LogError, suggestion
from ope.stores import Place, Url, cause_of, locate, public

HIDDEN = (".", "_")  # _SUCCESS, _metadata, .part-0.crc
PAPERWORK = re.compile(r"(?i)(readme|licen[cs]e)(\..*)?|.*\.(md|crc)|~\$.*|.*\.csv\.metadata")
MARKER = re.compile(
    r"_(SUCCESS|temporary|delta_log|change_data|(common_|spark_)?metadata|(committed|started)_.*)"
    r"|.*_\$folder\$"
)


def as_list(source: Any) -> list[Any]:
    """One source or several."""
    return list(source) if isinstance(source, list | tuple) else [source]


def is_paths(source: Any) -> bool:
    """Whether the source names files, as opposed to holding data."""
    return all(isinstance(item, str | os.PathLike | Url) for item in as_list(source))


def named_items(source: Any) -> list[Any]:
    """Less the markers of a job, which a shell's out/* takes in with its parts."""
    items = as_list(source)
    return [each for each in items if not MARKER.fullmatch(place(each).name)] or items


def input_paths(source: Any) -> list[Place]:
    """The files that a source names; none for data in memory."""
    if not is_paths(source):
        return []
    files: list[Place] = []
    for item in named_items(source):
        with looking(item):
            files += _expand(item)
    # A shell expands part-* with part-10 before part-5, which would scramble the rows' order.
    names = [file.parts for file in files]
    if len({re.sub(r"\d+", "0", str(file)) for file in files}) == 1 and names == sorted(names):
        files.sort(key=natural)
    _refuse_repeats(files)
    return files


def source_name(source: Any) -> str:
    """What to call the files in a message or a report."""
    first, *rest = named_items(source)
    name = locate(first).name or public(str(first))
    return f"{name} and {len(rest):,} more" if rest else name


def partition_values(files: Sequence[Place], source: Any) -> list[dict[str, str | None]]:
    """What each file's key=value folders say. Those above a single file or folder are not read."""
    first, *rest = as_list(source)
    root = place(first)
    whole = all(file.parts[: len(root.parts)] == root.parts for file in files)  # so it is no glob
    above = len(root.parts) if whole and not rest else 0
    values = []
    for file in files:
        pairs = (folder.partition("=") for folder in file.parts[above:-1])
        values.append(
            {
                unquote(key): None if text in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(text)
                for key, sign, text in pairs
                if key and sign
            }
        )
    return values


def with_folders(frame: pl.DataFrame, folders: pl.DataFrame, index: int) -> pl.DataFrame:
    """A frame of the file with this index, with the columns that its folders' names add."""
    added = [column for column in folders if column.name not in frame]
    return frame.hstack([column.new_from_index(index, len(frame)) for column in added])


def find_row(counts: list[int], row: int) -> tuple[int, int]:
    """Among files with these numbers of rows, the one that holds a row, and its place there."""
    starts = [0, *accumulate(counts)]
    index = bisect_right(starts, row) - 1
    return index, row - starts[index]


def place(item: Any) -> Place:
    """One of a source's items, with ~ expanded."""
    found = locate(item)
    at_home = isinstance(found, Path) and len(found.parts) > 1 and found.parts[0] == "~"
    return Path(str(found)).expanduser() if at_home else found


@contextmanager
def looking(item: object) -> Iterator[None]:
    """Around a listing or a download."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else error
        raise LogError(f"Cannot read {public(str(item))}: {cause}.") from error


def is_glob(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def _expand(item: Any) -> list[Place]:
    if item == "":
        raise LogError("The log's path is empty. Give a file, a folder or a glob.")
    path = place(item)
    if path.is_dir():
        return _folder(path)
    if path.exists():
        return [path]
    if not is_glob(str(path)):
        siblings = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise LogError(f"There is no file or folder {item}.{suggestion(path.name, siblings)}")
    matches = _local_matches(path) if isinstance(path, Path) else _stored_matches(path)
    files = {file for match in matches for file in (_walk(match) if match.is_dir() else [match])}
    if not files:
        raise LogError(f"No file matches {item}. Check the pattern.")
    return sorted(files, key=natural)


def _local_matches(pattern: Path) -> Sequence[Place]:
    # The folders that exist are taken as they are spelled, brackets and all.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in found if not _skipped(Path(name))]


def _stored_matches(pattern: Url) -> Sequence[Place]:
    """Folder by folder, as fsspec's own glob lists every object below the first wildcard."""
    *_, bucket = pattern, *pattern.parents
    root = next((each for each in pattern.parents if not is_glob(str(each))), bucket)
    found: Sequence[Place] = [root]
    for part in pattern.parts[len(root.parts) :]:
        folders = [each for each in found if each.is_dir()]
        if part == "**":
            found = [below for folder in folders for below in _folders(folder)]
        else:
            entries = (entry for folder in folders for entry in _entries(folder))
            found = [each for each in entries if each.name == part or fnmatchcase(each.name, part)]
    return found


def _folder(folder: Place) -> list[Place]:
    files = sorted(_walk(folder), key=natural)
    if not files:
        kind = "Delta table" if (folder / "_delta_log").is_dir() else "folder"
        raise LogError(f"The {kind} {folder} holds no log files.")
    return files


def _entries(folder: Place) -> list[Place]:
    return [entry for entry in folder.iterdir() if not _skipped(Path(entry.name))]


def _folders(folder: Place) -> list[Place]:
    return [folder, *(low for each in _entries(folder) if each.is_dir() for low in _folders(each))]


def _walk(folder: Place) -> list[Place]:
    entries = _entries(folder)
    return [file for entry in entries for file in (_walk(entry) if entry.is_dir() else [entry])]


def _skipped(relative: Path) -> bool:
    hidden = any(part.startswith(HIDDEN) and "=" not in part for part in relative.parts)
    return hidden or any(each.fullmatch(relative.name) for each in (PAPERWORK, MARKER))


def natural(path: Place) -> list[list[Any]]:
    """A sort key that puts part-5 before part-10."""
    return [
        [(int(run), run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.parts
    ]


def _refuse_repeats(files: list[Place]) -> None:
    seen = set()
    for file in files:
        if (real := file.resolve()) in seen:
            raise LogError(f"{file} is given twice, so its rows would count twice. Give it once.")
        seen.add(real)
