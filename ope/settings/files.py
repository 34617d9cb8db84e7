"""Options that say how a file is laid out."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from msgspec import Meta

from ope.limits import MAX_FEATURES
from ope.settings.flags import Options, option
from ope.settings.kinds import Count, Names, Whole


def _encoding(name: str) -> str:
    try:
        b"ab".decode(name or "ascii", "ignore")
    except LookupError:
        raise ValueError from None
    return name


FILES = "Reading files"
Format = Literal["parquet", "arrow", "csv", "json", "xlsx", "vw", "vw-adf", "dsjson", "r6"]
FORMATS = get_args(Format)
_MARK = r'^(tab|\\t|space|comma|semicolon|(?!["\r\n])[\x01-\x7f])\Z'
Separator = Annotated[str, Meta(pattern=_MARK, description="one character, tab or space"), str]
DecimalMark = Annotated[Literal["point", "comma", ".", ","], Meta(description="point or comma")]
TextEncoding = Annotated[
    str, Meta(description="a known name, such as utf-8, cp1251 or shift_jis"), str, _encoding
]


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """Each is needed only where a file is ambiguous without it."""

    sql: str | None = option(None, "A DuckDB query whose result is the log.", FILES, "QUERY")
    input_format: Format | None = option(
        None, f"One of {', '.join(FORMATS)}. Default: told from the content.", FILES, "NAME"
    )
    columns: Names | None = option(
        None,
        "Names for a file with no header; a last one like 'x*' numbers the rest. Default: the "
        "header.",
        FILES,
        "NAMES",
    )
    separator: Separator | None = option(
        None,
        "What separates fields: one character, 'tab' or 'space'. Default: told from the content.",
        FILES,
        "CHAR",
    )
    decimal: DecimalMark | None = option(
        None, "The decimal mark: 'point' or 'comma'. Default: told from the content.", FILES, "MARK"
    )
    encoding: TextEncoding | None = option(
        None,
        "The encoding of text that is not Unicode or Windows-1252. Default: told from the content.",
        FILES,
        "NAME",
    )
    skip_rows: Whole | None = option(
        None, "Lines above the header. Default: told from the content.", FILES, "N"
    )
    skip_footer: Whole | None = option(
        None, "Rows to leave off the end, such as totals.", FILES, "N"
    )
    ragged_rows: Literal["skip", "pad"] | None = option(
        None,
        "Rows of the wrong length: 'skip' them, or 'pad' short ones. Default: such a row is an "
        "error.",
        FILES,
        "HOW",
    )
    sheet: str | int | None = option(
        None, "A workbook's sheet, by name or number. Default: the only one in use.", FILES, "NAME"
    )
    hash_width: Count = option(
        32,
        "How many numbers Vowpal Wabbit's sparse features become.",
        FILES,
        "N",
        limit=MAX_FEATURES,
    )
