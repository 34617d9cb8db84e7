"""A DuckDB query over files, frames or a database."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from ope.errors import LogError, SettingError, listing
from ope.io.failures import reading
from ope.io.files import one_format, open_files
from ope.io.header import distinct_names
from ope.io.ipc import gathered
from ope.io.objects import open_object
from ope.io.paths import as_list, input_paths, is_paths, source_name
from ope.io.source import Source
from ope.io.staged import Parsed, StagedTable
from ope.settings.files import FileOptions

WHOLE = "log"  # another name for the one source, or for numbered parts taken together
BATCH_ROWS = 2**16
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",  # past it, joins and sorts use scratch files
    "threads": 1,  # with more, joins and groups return their rows in a different order each time
}


def open_query(source: Any, options: FileOptions) -> Source:
    """The query is run once. A worker runs it again, if all that it reads is in files."""
    source = [] if source is None else source
    if not is_paths(source):
        return StagedTable("the query", _Query({WHOLE: source}, options).parse())
    views: dict[str, Any] = {}
    for item in as_list(source):
        input_paths(item)  # so that a missing file is reported as it was typed
        path = Path(item).expanduser().absolute()
        views.setdefault(_view_name(path), []).append(path)
    if len({re.sub(r"\d+", "0", name) for name in views}) == 1:
        views.setdefault(WHOLE, [path for paths in views.values() for path in paths])
    query = _Query(views, options)
    name = f"the query on {source_name(source)}" if views else "the query"
    return StagedTable(name, query.parse(), query.parse)


def _view_name(path: Path) -> str:
    """clicks.csv.gz, clicks/, clicks/*.parquet and clicks-*.csv are all `clicks`."""
    if path.is_file():
        return Path(re.sub(r"(?i)\.(gz|zst|zstd|bz2)$", "", path.name)).stem.lower()
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    start = re.split(r"[*?\[/]", path.relative_to(root).as_posix())[0].rstrip("-_. ")
    return (root.name if start in ("", "part") or "=" in start else start).lower()


@dataclass(frozen=True)
class _Query:
    views: dict[str, Any]  # paths, or one object
    options: FileOptions

    @property
    def sql(self) -> str:
        return str(self.options.sql)

    def parse(self) -> Parsed:
        parsed = Parsed()
        parsed.frames = self._frames(parsed.notes)
        return parsed

    def _frames(self, notes: list[str]) -> Iterator[pl.DataFrame]:
        with (
            tempfile.TemporaryDirectory(prefix="ope-") as scratch,
            duckdb.connect(config=SETTINGS | {"temp_directory": scratch}) as db,
        ):
            db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; SELECT setseed(0)")
            with reading("the query", "Correct --sql."):
                statements = db.extract_statements(self.sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise SettingError("--sql takes one SELECT query; it never changes anything.")
            for index, name in enumerate(self.views):
                self._attach(db, name, Path(scratch, str(index)), notes)
            tables = {*self.views, *(name for (name,) in db.execute("SHOW TABLES").fetchall())}
            known = f" Its tables are {listing(map(_name, sorted(tables)))}." if tables else ""
            with reading("the query", f"Correct --sql.{known}"):
                batches = db.sql(_bare(statements[0].query)).to_arrow_reader(BATCH_ROWS)
                for column in batches.schema:
                    if pa.types.is_interval(column.type):
                        raise ValueError(f"'{column.name}' is an interval; epoch() gives seconds")
                names = distinct_names(batches.schema.names, notes)  # a join repeats its keys
                yield from gathered(batch.rename_columns(names) for batch in batches)

    def _attach(
        self, db: duckdb.DuckDBPyConnection, name: str, folder: Path, notes: list[str]
    ) -> None:
        source = self.views[name]
        paths = input_paths(source)
        kind = one_format(paths, self.options) if paths else None
        with reading(source_name(source) if paths else "the frame"):
            if kind == "duckdb":
                if name != WHOLE or len(self.views) == 1:
                    _attach_database(db, name, paths)
                return
            if not re.search(rf"(?i)(?<!\w){re.escape(_name(name)[1:-1])}(?!\w)", self.sql):
                return  # parsing it would be wasted
            if kind != "parquet":
                table = (
                    open_files(source, paths, kind, self.options) if kind else open_object(source)
                )
                with closing(table):
                    paths = _as_parquet(table, folder)
                notes += table.notes
            files = ", ".join(_text(glob.escape(str(path))) for path in paths)
            db.execute(
                f"CREATE TEMP VIEW {_name(name)} AS "
                f"FROM read_parquet([{files}], union_by_name = true)"
            )


def _bare(query: str) -> str:
    """Without the semicolon at its end, and any comment after that."""
    data = query.encode()
    start, _ = duckdb.tokenize(query)[-1]
    return _bare(data[:start].decode()) if data[start : start + 1] == b";" else query


def _attach_database(db: duckdb.DuckDBPyConnection, name: str, paths: list[Path]) -> None:
    """The tables of the last database can be named without it."""
    if len(paths) > 1:
        raise LogError(f"Two databases are called {name}: {listing(paths)}. Rename one.")
    alias = _name(name + "_db" * (name in ("main", "memory", "system", "temp")))
    db.execute(f"ATTACH {_text(os.fspath(paths[0]))} AS {alias} (READ_ONLY); USE {alias}")


def _as_parquet(table: Source, folder: Path) -> list[Path]:
    """DuckDB's own CSV reader would guess differently from ours."""
    if not sum(table.part_rows):
        raise LogError(f"There are no rows in {table.name}.")
    folder.mkdir()
    paths = []
    for index, frame in enumerate(table.frames(table.schema.names())):
        paths.append(folder / f"{index}.parquet")
        frame.write_parquet(paths[-1], compression="lz4")
    return paths


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
