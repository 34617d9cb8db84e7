"""A document as the content of each kind of file."""

import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import polars as pl

from ope.io.atomic import replacing
from ope.report.words import printable
from ope.stores import locate

Document = dict[str, Any]
RESULT_TYPES = {"policy": pl.String, "estimator": pl.String, "horizon": pl.Int64} | dict.fromkeys(
    ["accepted", "ess", "value", "value_low", "value_high", "regret", "regret_low", "regret_high"],
    pl.Float64,
)


def results_frame(document: Document) -> pl.DataFrame:
    later = (
        {"method": pl.String} if "method" in document["results"][0] else {}
    )  # old reports lack it
    return pl.DataFrame(document["results"], schema=RESULT_TYPES | later)


def json_text(document: Document) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def csv_text(frame: pl.DataFrame) -> str:
    texts = [column for column in frame if column.dtype == pl.String]
    return frame.with_columns(
        pl.Series(column.name, [_inert(cell) for cell in column]) for column in texts
    ).write_csv()


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)


def _parquet(document: Document) -> bytes:
    results_frame(document).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def _html(document: Document) -> bytes:
    from ope.report.page import page

    return page(document).encode()


FILES: dict[str, Callable[[Document], bytes]] = {
    ".json": lambda document: json_text(document).encode(),
    ".csv": lambda document: csv_text(results_frame(document)).encode(),
    ".parquet": _parquet,
    ".html": _html,
}


def write_files(document: Document, paths: Iterable[str | os.PathLike[str]]) -> None:
    """No file is replaced until all are written."""
    contents = {locate(path): FILES[locate(path).suffix.lower()](document) for path in paths}
    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(replacing(path)).write_bytes(content)
