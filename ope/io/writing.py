"""Frames become one file, without ever being held together."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ope.io.binary import as_text

DELIMITED = (".csv", ".tsv")
SUFFIXES = (".parquet", *DELIMITED, ".jsonl", ".ndjson")
# What a spreadsheet would run. A label such as -10% or +5 credits is data, and stays as it is.
_FORMULA = r"^\s*(=|[-+@][\s\S]*[(|!])"


def write_frames(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Returns how many cells got a ' before them, so that a spreadsheet takes them as text."""
    suffix, guarded = path.suffix.lower(), 0
    if suffix == ".parquet":
        _write_parquet(frames, path)
        return 0
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            columns = [_flat(x, lists=suffix in DELIMITED).alias(x.name) for x in frame]
            if suffix in (".jsonl", ".ndjson"):
                pl.DataFrame(columns).write_ndjson(file)
                continue
            names, found = _inert(pl.Series(frame.columns))
            columns, counts = map(list, zip(*map(_inert, columns), strict=True))
            guarded += sum(counts) + found * (index == 0)
            pl.DataFrame([x.alias(name) for x, name in zip(columns, names, strict=True)]).write_csv(
                file, include_header=index == 0, separator="\t" if suffix == ".tsv" else ","
            )
    return guarded


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    tables = (frame.cast(_storable(frame.schema), strict=False).to_arrow() for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, compression="zstd", write_page_checksum=True) as out:
        for table in chain([first], tables):
            out.write_table(table)


def _storable(schema: Mapping[str, Any]) -> dict[Any, Any]:
    """Parquet has no 128-bit integers, so those become text; and each object needs a field."""

    def stored(dtype: Any) -> Any:
        if isinstance(dtype, pl.List):
            return pl.List(stored(dtype.inner))
        if isinstance(dtype, pl.Struct):
            fields = {field.name: stored(field.dtype) for field in dtype.fields}
            return pl.Struct(fields or {"": pl.Null})
        return pl.String if dtype in (pl.Int128, pl.UInt128) else dtype

    return {name: stored(dtype) for name, dtype in schema.items() if stored(dtype) != dtype}


def _flat(series: pl.Series, lists: bool) -> pl.Series:
    """In a type that text can hold."""
    if series.dtype == pl.Binary:
        return as_text(series)
    if isinstance(series.dtype, pl.Duration):
        return series.dt.to_string()
    if lists and series.dtype.is_nested():
        cells = series.to_list()
        texts = [x if x is None else json.dumps(x, default=str, ensure_ascii=False) for x in cells]
        return pl.Series(texts, dtype=pl.String)
    return series


def _inert(series: pl.Series) -> tuple[pl.Series, int]:
    if not isinstance(series.dtype, pl.String | pl.Categorical | pl.Enum):
        return series, 0
    text = series.cast(pl.String)
    risky = text.str.contains(_FORMULA).fill_null(False)
    return (("'" + text).zip_with(risky, text), int(risky.sum())) if risky.any() else (series, 0)
