from contextlib import closing

import polars as pl
import pytest

from ope.logs.options import LogOptions
from ope.logs.sources import open_table


@pytest.fixture(scope="session")
def read():
    """Every row of a source, with the table that gave them."""

    def read(source, **options):
        with closing(open_table(source, LogOptions(**options))) as table:
            frame = pl.concat(table.frames(table.schema.names()))
        assert frame.schema == table.schema
        assert len(frame) == sum(table.part_rows)
        return frame, table

    return read


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Small blocks that all go to scratch files, in a folder that the test can look at."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setattr("ope.logs.sources.spool.MEMORY_BYTES", 0)
    monkeypatch.setattr("ope.logs.sources.text.BLOCK_BYTES", 512)
    return folder
