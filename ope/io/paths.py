"""Paths, globs and folders become a list of files in natural order."""

import glob
import os
import re
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from ope.errors import LogError, suggestion

HIDDEN = (".", "_")  # _SUCCESS, _metadata, .part-0.crc
PAPERWORK = re.compile(r"(?i)(readme|licen[cs]e)(\..*)?|.*\.(md|crc)|~\$.*")


def as_list(source: Any) -> list[Any]:
    """One source or several."""
    return list(source) if isinstance(source, list | tuple) else [source]


def is_paths(source: Any) -> bool:
    """Whether the source names files, as opposed to holding data."""
    return all(isinstance(item, str | os.PathLike) for item in as_list(source))


def input_paths(source: Any) -> list[Path]:
    """The files that a source names; none for data in memory."""
    if not is_paths(source):
        return []
    files: list[Path] = []
    for item in as_list(source):
        try:
            files += _expand(os.fspath(item))
        except (OSError, ValueError) as error:
            raise LogError(f"Cannot read {item}: {error}.") from error
    # A shell expands part-* with part-10 before part-5, which would scramble the rows' order.
    if len({re.sub(r"\d+", "0", str(file)) for file in files}) == 1 and files == sorted(files):
        files.sort(key=_natural)
    _refuse_repeats(files)
    return files


def source_name(source: Any) -> str:
    """What to call the files in a message or a report."""
    first, *rest = as_list(source)
    name = Path(first).name or os.fspath(first)
    return f"{name} and {len(rest):,} more" if rest else name


def partition_values(files: list[Path], source: Any) -> list[dict[str, str | None]]:
    """What each file's key=value folders say. Those above a single file or folder are not read."""
    first, *rest = as_list(source)
    root = _path(os.fspath(first))
    above = len(root.parts) if not rest and os.path.lexists(root) else 0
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


def _path(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _expand(text: str) -> list[Path]:
    if not text:
        raise LogError("The log's path is empty. Give a file, a folder or a glob.")
    path = _path(text)
    if path.is_dir():
        return _folder(path)
    if path.exists():
        return [path]
    if "://" in text:
        raise LogError(f"Cannot read {text}: only local files are read. Download it first.")
    if not any(sign in text for sign in "*?["):
        siblings = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise LogError(f"There is no file or folder {text}.{suggestion(path.name, siblings)}")
    # The folders that exist are taken as they are spelled, brackets and all.
    root = next(parent for parent in path.parents if parent.is_dir())
    found = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    matches = [root / name for name in found if not _skipped(Path(name))]
    files = {file for match in matches for file in (_walk(match) if match.is_dir() else [match])}
    if not files:
        raise LogError(f"No file matches {text}. Check the pattern.")
    return sorted(files, key=_natural)


def _folder(folder: Path) -> list[Path]:
    if (folder / "_delta_log").is_dir():
        raise LogError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    files = sorted(_walk(folder), key=_natural)
    if not files:
        raise LogError(f"The folder {folder} holds no log files.")
    return files


def _walk(folder: Path) -> list[Path]:
    entries = [entry for entry in folder.iterdir() if not _skipped(Path(entry.name))]
    return [file for entry in entries for file in (_walk(entry) if entry.is_dir() else [entry])]


def _skipped(relative: Path) -> bool:
    hidden = any(part.startswith(HIDDEN) and "=" not in part for part in relative.parts)
    return hidden or PAPERWORK.fullmatch(relative.name) is not None


def _natural(path: Path) -> list[list[Any]]:
    """A sort key that puts part-5 before part-10."""
    return [
        [(int(run), run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.parts
    ]


def _refuse_repeats(files: list[Path]) -> None:
    seen = set()
    for file in files:
        if (real := file.resolve()) in seen:
            raise LogError(f"{file} is given twice, so its rows would count twice. Give it once.")
        seen.add(real)
