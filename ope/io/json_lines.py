"""JSON Lines, or one JSON document that holds a table, as frames."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ope.errors import LimitError, LogError
from ope.io.failures import POLARS_ERRORS, excerpt, reading, unreadable
from ope.io.settings import RowTest
from ope.io.text import Block, blocks
from ope.numerics.arrays import Counts
from ope.settings.files import FileOptions

MAX_ARRAY_CHARS = 256 * 2**20  # an array is parsed whole
ARRAY_ROWS = 100_000


def read_json(
    path: Path, options: FileOptions, is_row: RowTest | None
) -> Iterator[tuple[pl.DataFrame, Counts | None]]:
    """Frames, each with its rows' line numbers unless the file is one document."""
    rest = blocks(path, options)
    first = next((block for block in rest if block.text.strip()), None)
    if first is None:
        return
    head, text = [first, *islice(rest, 1)], first.text.strip()
    records = None
    if re.match(r"\[|\{\s*\n", text):
        document = _document(chain(head, rest), path)
        records = _records(document, is_row) or ([document] if isinstance(document, dict) else [])
    elif len(head) == 1 and "\n" not in text:
        records = _records(parse_object(text, first.line, path), is_row)
    if records is not None:
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise LogError(f"Item {number:,} of {path} is not an object with named fields.")
        for start in range(0, len(records), ARRAY_ROWS):
            yield _from_records(records[start : start + ARRAY_ROWS], path), None
        return
    for block in chain(head, rest):
        lines = {number: text for number, line in block.lines() if (text := line.strip())}
        if lines:
            yield _lines(lines, path), np.fromiter(lines, np.int64)


def parse_object(line: str, number: int, path: Path) -> dict[str, Any]:
    """One line's object. NaN and Infinity, which Python writes, are taken as missing."""
    try:
        record = _loads(line, path)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON ({error.msg}, at character {error.colno:,})"
    else:
        if isinstance(record, dict):
            return record
        cause = "is not a JSON object"
    raise LogError(
        f"Line {number:,} of {path} {cause}: '{excerpt(line)}'. Each line must hold one whole "
        "object. Mend it, or pass over first or last lines with --skip-rows or --skip-footer."
    )


def _loads(text: str, path: Path) -> Any:
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError) as error:  # thousands of digits, or of brackets
        raise unreadable(path, str(error)) from error


def _lines(lines: dict[int, str], path: Path) -> pl.DataFrame:
    if all(line[0] == "{" and line[-1] == "}" for line in lines.values()):
        try:
            frame = _frame(lines.values())
            if frame.height == len(lines):
                return frame
        except pl.exceptions.PolarsError:
            pass  # polars does not say which line is at fault; the slower parser does
    return _from_records([parse_object(line, number, path) for number, line in lines.items()], path)


def _from_records(records: list[dict[str, Any]], path: Path) -> pl.DataFrame:
    """A field that holds both numbers and true or false is read as numbers."""
    numeric = {key for record in records for key in record if type(record[key]) in (int, float)}
    for record in records:
        record |= {key: int(record[key]) for key in numeric if type(record.get(key)) is bool}
    remedy = "A field must be a list, an object or a plain value on every line alike."
    with reading(path, *POLARS_ERRORS, remedy=remedy):
        return _frame(map(json.dumps, records))


def _frame(lines: Iterable[str]) -> pl.DataFrame:
    return pl.read_ndjson("\n".join(lines).encode(), infer_schema_length=None)


def _document(pieces: Iterable[Block], path: Path) -> Any:
    text = ""
    for block in pieces:
        text += block.text if text else "\n" * (block.line - 1) + block.text
        if len(text) > MAX_ARRAY_CHARS:
            raise LimitError(
                f"{path} is a JSON document of over {MAX_ARRAY_CHARS // 2**20} MB. Write it as "
                "JSON Lines, which has no limit, or read it with --sql and read_json."
            )
    try:
        return _loads(text, path)
    except json.JSONDecodeError as error:
        raise LogError(
            f"Line {error.lineno:,} of {path} is not valid JSON ({error.msg}, at character "
            f"{error.colno:,}). The file must be one array of objects, or one object on each line."
        ) from error


def _records(document: Any, is_row: RowTest | None) -> list[Any] | None:
    """The rows of an array, or of an object in a layout of pandas or R. None for a single row."""
    if isinstance(document, list):
        return document
    if is_row and is_row(document) and not _all_of(dict | list, document.values()):
        return None
    rows = next((document[key] for key in ("data", "rows", "records") if key in document), None)
    if isinstance(rows, list) and _all_of(dict, rows):
        return rows
    names = document.get("columns")
    if isinstance(rows, list) and isinstance(names, list) and _all_of(list, rows):
        if all(len(row) == len(names) for row in rows):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        return None
    columns = list(document.values())
    if _all_of(dict, columns) and all(each.keys() == columns[0].keys() for each in columns):
        if all(key.isdigit() for key in document):
            return columns
        columns = [[each[key] for key in columns[0]] for each in columns]
    if _all_of(list, columns) and len({len(each) for each in columns}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _all_of(kind: Any, values: Collection[Any]) -> bool:
    return len(values) > 0 and all(isinstance(value, kind) for value in values)
