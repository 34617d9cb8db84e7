"""Options that say how a file is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass

from ope.settings.flags import option

FILES = "Reading files"
FORMATS = ("parquet", "arrow", "csv", "json", "xlsx", "vw", "vw-adf", "dsjson", "r6")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """Each is needed only where a file is ambiguous without it."""

    sql: str | None = option(None, "A DuckDB query whose result is the log.", FILES, "QUERY")
    input_format: str | None = option(
        None, f"{', '.join(FORMATS)}. Default: told from the content.", FILES, "NAME"
    )
    columns: str | Sequence[str] | None = option(
        None,
        "Names for a file with no header; a last one like x* numbers the rest.",
        FILES,
        "NAMES",
    )
    separator: str | None = option(None, "One character, 'tab' or 'space'.", FILES, "CHAR")
    decimal: str | None = option(None, "The decimal mark: 'point' or 'comma'.", FILES, "MARK")
    encoding: str | None = option(
        None, "For text that is not Unicode or Windows-1252.", FILES, "NAME"
    )
    skip_rows: int | None = option(None, "Lines above the header.", FILES, "N", kind=int)
    skip_footer: int | None = option(
        None, "Rows to leave off the end, such as totals.", FILES, "N", kind=int
    )
    ragged_rows: str | None = option(
        None, "Rows of the wrong length: 'skip' them, or 'pad' short ones.", FILES, "HOW"
    )
    sheet: str | int | None = option(None, "A workbook's sheet, by name or number.", FILES, "NAME")
    hash_width: int = option(
        32, "How many numbers Vowpal Wabbit's sparse features become.", FILES, "N", kind=int
    )
