"""The choice of a reader."""

from dataclasses import fields
from typing import Any

from ope.errors import LogError
from ope.io.objects import open_object
from ope.io.paths import is_paths
from ope.io.settings import RowTest, check_applies
from ope.io.source import Source
from ope.settings.columns import LogOptions
from ope.settings.files import FileOptions


def open_source(
    source: Any,
    options: FileOptions,
    is_row: RowTest | None = None,
    available: str | None = None,
    copied: RowTest | None = None,
) -> Source:
    """Open any source that has rows, for the caller to close. `available` is a column of lists.

    For rows that will be written out again, `copied` tells the columns that keep their spelling.
    """
    roles = options if isinstance(options, LogOptions) else LogOptions(available=available)
    # A recipe holds only the file options: the others may be large, or may not pickle.
    own = FileOptions(**{each.name: getattr(options, each.name) for each in fields(FileOptions)})
    table = _open(source, own, roles, is_row, copied)
    if not table.rows or not table.schema:
        table.close()
        raise LogError(f"There are no rows in {table.name}.")
    table.notes = list(dict.fromkeys(table.notes))
    if roles.reward and str(roles.reward).casefold() != table.defaults.get("reward"):
        # That the format's own column is a cost says nothing of another.
        table.defaults = {key: value for key, value in table.defaults.items() if key != "cost"}
    return table


def _open(
    source: Any,
    options: FileOptions,
    roles: LogOptions,
    is_row: RowTest | None,
    copied: RowTest | None,
) -> Source:
    if options.sql is not None:
        from ope.io.sql import open_query

        return open_query(source, options, is_row)
    if not is_paths(source):
        check_applies(options, "in-memory")
        return open_object(source)
    from ope.io.files import open_paths  # pyarrow is slow to import

    lists = frozenset([str(roles.available).casefold()] if roles.available else [])
    return open_paths(source, options, is_row, lists, copied)
