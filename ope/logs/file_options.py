"""Options that say how a file is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass

from ope.flags import option

FILES = "Reading files"


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """Each is needed only where a file is ambiguous without it."""

    sql: str | None = option(None, "A DuckDB query whose result is the log.", FILES, "QUERY")
    columns: str | Sequence[str] | None = option(
        None, "Comma-separated column names, for a file with no header.", FILES, "NAMES"
    )
