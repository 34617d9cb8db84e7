"""A DuckDB query over files, frames or a database."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from ope.errors import LogError, SettingError, listing
from ope.io.failures import reading, unreadable
from ope.io.files import one_format, open_files
from ope.io.header import distinct_names
from ope.io.ipc import ARROW_ERRORS, gathered
from ope.io.objects import open_object
from ope.io.paths import as_list, input_paths, is_paths, source_name
from ope.io.scratch import Scratch, writing
from ope.io.settings import RowTest
from ope.io.source import GROUP_ROWS, Recipe, Source
from ope.io.staging import stage
from ope.settings.files import FileOptions

WHOLE = "log"  # another name for the one source, or for numbered parts taken together
BATCH_ROWS = 2**16
QUERY_ERRORS = (duckdb.Error, UnicodeError)
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",  # past it, joins and sorts use scratch files
    "threads": 1,  # with more, joins and groups return their rows in a different order each time
}


def open_query(source: Any, options: FileOptions, is_row: RowTest | None) -> Source:
    """The query is run once. A worker runs it again, if all that it reads is in files."""
    source = [] if source is None else source
    if not is_paths(source):
        return _run("the query", {WHOLE: source}, options, is_row)
    views: dict[str, Any] = {}
    for item in as_list(source):
        input_paths(item)  # so that a missing file is reported as it was typed
        path = Path(item).expanduser().absolute()
        views.setdefault(_view_name(path), []).append(path)
    if len({re.sub(r"\d+", "0", name) for name in views}) == 1:
        views.setdefault(WHOLE, [path for paths in views.values() for path in paths])
    name = f"the query on {source_name(source)}" if views else "the query"
    table = _run(name, views, options, is_row)
    table.recipe = Recipe(partial(_run, name, views, options, is_row))
    return table


def relation_frames(
    relation: duckdb.DuckDBPyRelation, name: str, remedy: str, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """Run a query."""
    with reading(name, duckdb.Error, *ARROW_ERRORS, remedy=remedy):
        batches = relation.to_arrow_reader(BATCH_ROWS)
        for column in batches.schema:
            if "month_day_nano_interval" in str(column.type):
                cause = f"'{column.name}' is an interval; epoch() gives seconds"
                raise unreadable(name, cause, remedy)
        names = distinct_names(batches.schema.names, notes)  # a join repeats its keys
        yield from gathered((batch.rename_columns(names) for batch in batches), name, remedy)


def _view_name(path: Path) -> str:
    """clicks.csv.gz, clicks/, clicks/*.parquet and clicks-*.csv are all `clicks`."""
    if path.is_file():
        return Path(re.sub(r"(?i)\.(gz|zst|zstd|bz2)$", "", path.name)).stem.lower()
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    start = re.split(r"[*?\[/]", path.relative_to(root).as_posix())[0].rstrip("-_. ")
    return (root.name if start in ("", "part") or "=" in start else start).lower()


def _run(name: str, views: dict[str, Any], options: FileOptions, is_row: RowTest | None) -> Source:
    """Each view is some paths, or one object."""
    sql, notes = str(options.sql), list[str]()
    with (
        Scratch() as scratch,
        duckdb.connect(config=SETTINGS | {"temp_directory": str(scratch.path(""))}) as db,
    ):
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; SELECT setseed(0)")
        with reading("the query", *QUERY_ERRORS, remedy="Correct --sql."):
            statements = db.extract_statements(sql.encode().decode())
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise SettingError("--sql takes one SELECT query; it never changes anything.")
        for view, source in views.items():
            paths = input_paths(source)
            kind = one_format(paths, options) if paths else None
            if kind == "duckdb":
                if view != WHOLE or len(views) == 1:
                    _attach_database(db, view, paths)
            elif re.search(rf"(?i)(?<!\w){re.escape(_name(view)[1:-1])}(?!\w)", sql):
                if kind != "parquet":
                    own = (
                        open_files(source, paths, kind, options, is_row)
                        if kind
                        else open_object(source)
                    )
                    paths = _as_parquet(own, scratch)
                    notes += own.notes
                with reading(source_name(source) if kind else "the frame", *QUERY_ERRORS):
                    _create_view(db, view, paths)
        tables = {*views, *(table for (table,) in db.execute("SHOW TABLES").fetchall())}
        known = f" Its tables are {listing(map(_name, sorted(tables)))}." if tables else ""
        query, remedy = _bare(statements[0].query), f"Correct --sql.{known}"
        with reading("the query", *QUERY_ERRORS, remedy=remedy):
            relation = db.sql(query)
        result = stage(name, relation_frames(relation, "the query", remedy, notes))
    result.notes[:0] = notes
    return result


def _create_view(db: duckdb.DuckDBPyConnection, name: str, paths: list[Path]) -> None:
    files = ", ".join(_text(glob.escape(str(path))) for path in paths)
    db.execute(
        f"CREATE TEMP VIEW {_name(name)} AS FROM read_parquet([{files}], union_by_name = true)"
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
    with reading(paths[0].name, *QUERY_ERRORS):
        db.execute(f"ATTACH {_text(os.fspath(paths[0]))} AS {alias} (READ_ONLY); USE {alias}")


def _as_parquet(table: Source, scratch: Scratch) -> list[Path]:
    """DuckDB's own CSV reader would guess differently from ours."""
    with closing(table), writing():
        if not table.rows:
            raise LogError(f"There are no rows in {table.name}.")
        path = scratch.path()
        table.scan().sink_parquet(path, compression="lz4", row_group_size=GROUP_ROWS)
    return [path]


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
