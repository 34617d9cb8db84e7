"""The metadata by which a converted Parquet file carries its own options."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ope.errors import LogError
from ope.io.failures import reading

KEY = "ope"
VERSION = 1
OPTIONS = (
    *("action", "reward", "cost", "propensity", "time", "date_order", "reward_time", "weight"),
    *("available", "unit", "by", "features", "action_features"),
)


def write_metadata(
    options: Mapping[str, Any], action_table: pl.DataFrame | None, notes: Sequence[str]
) -> dict[str, str]:
    """Parquet key-value metadata."""
    content: dict[str, Any] = {"version": VERSION, "options": options, "notes": notes}
    if action_table is not None:
        sink = pa.BufferOutputStream()
        pq.write_table(action_table.to_arrow(), sink, compression="zstd")
        content["action_table"] = base64.b64encode(sink.getvalue()).decode()
    return {KEY: json.dumps(content)}


def read_metadata(stored: Mapping[Path, bytes | None]) -> tuple[dict[str, Any], list[str]]:
    """The options and notes of some files, which must be converted alike or not at all."""
    contents = {path: _content(path, text) for path, text in stored.items()}
    notes = [str(note) for content in contents.values() for note in content.pop("notes", ())]
    (first, content), *rest = contents.items()
    for path, other in rest:
        if other != content:
            raise LogError(
                f"{first} and {path} were not converted with the same options. "
                "Convert their sources together."
            )
    with reading(first):
        options = {k: v for k, v in content.get("options", {}).items() if k in OPTIONS}
        if "action_table" in content:
            side = pq.ParquetFile(pa.BufferReader(base64.b64decode(content["action_table"])))
            options["action_table"] = pl.DataFrame(side.read())
    return options, notes


def _content(path: Path, text: bytes | None) -> dict[str, Any]:
    if text is None:
        return {}
    with reading(path):
        content = json.loads(text)
        if content["version"] > VERSION:
            raise LogError(
                f"{path} has version {content['version']} of the log layout, and this release "
                f"reads up to version {VERSION}. Upgrade ope, or convert the source again."
            )
        return {**content, "notes": list(content.get("notes", ()))}
