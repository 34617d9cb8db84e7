"""Parts of a table that do not fit in memory, as scratch files."""

from pathlib import Path

import polars as pl

from ope.io.scratch import Scratch, writing


def write_part(rows: pl.DataFrame, scratch: Scratch) -> Path:
    """As an Arrow file, since every pass reads it and Parquet takes three times as long."""
    import pyarrow as pa  # 25 MB, which a frame in memory can do without

    path = scratch.path(".arrow")
    arrow = rows.to_arrow()
    with writing(), pa.ipc.new_file(str(path), arrow.schema) as file:
        file.write_table(arrow)
    return path


def read_part(path: Path) -> pl.DataFrame:
    import pyarrow as pa

    with pa.OSFile(str(path)) as file:
        return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(file).read_all(), rechunk=False))
