"""Columns of text become numbers where the whole column allows it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import polars as pl

from ope.errors import LogError
from ope.io.spool import Spool

UNNAMED = "Unnamed: "  # what pandas calls such a column, so that a file saved twice reads the same
MISSING = r"(?i:na|n/a|nan|null|none|-|\?|\.|[+-]?inf(?:inity)?|#[a-z/0]+[!?]?)"
WHOLE = "(?:0|[1-9][0-9]*)"
SPACES = " \u00a0\u202f'’"  # also set between thousands


def _number(mark: str, thousands: str) -> str:
    whole = f"(?:{WHOLE}|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)" if thousands else WHOLE
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


NUMBERS = {".": _number(".", "," + SPACES), ",": _number(",", "." + SPACES)}

# What every cell of a column may match. The first two are the common cases, and imply the rest.
FORMS = {
    "integer": f"[+-]?{WHOLE}",
    "plain": _number(".", ""),
    "number": f"{NUMBERS['.']}|{NUMBERS[',']}",
    ".": rf"{NUMBERS['.']}\s?%?|{MISSING}",
    ",": rf"{NUMBERS[',']}\s?%?|{MISSING}",
}


@dataclass
class _Column:
    forms: set[str]
    filled: bool = False
    fits: bool = True  # in 64 bits
    marked: str | None = None  # a cell with a point or a comma

    def see(self, cells: pl.Series) -> None:
        cells = cells.alias("").drop_nulls()  # polars reads a name like ^a$ as a pattern
        self.filled |= len(cells) > 0
        held: set[str] = set()
        for form, pattern in FORMS.items():
            implied = "integer" in held or ("plain" in held and form != ",")
            if form in self.forms and (implied or _all_match(cells, pattern)):
                held.add(form)
        self.forms = held
        if "integer" in held:
            long = cells.filter(cells.str.len_bytes() > 18)
            self.fits &= not long.cast(pl.Int64, strict=False).has_nulls()
        elif {".", ","} <= held and self.marked is None:
            self.marked = next(iter(cells.filter(cells.str.contains("[0-9][.,][0-9]"))), None)

    @property
    def marks(self) -> set[str]:
        """The decimal marks under which every cell makes sense."""
        return self.forms & {".", ","}


def typed(
    frames: Iterable[pl.DataFrame],
    decimal: str | None,
    separators: Collection[str],
    verbatim: Collection[str],
    notes: list[str],
) -> Iterator[pl.DataFrame]:
    """The frames with their text columns typed. All are seen before the first is given.

    `separators`, those of the files that the frames came from, is read only after that.
    """
    columns: dict[str, _Column] = {}

    def watched() -> Iterator[pl.DataFrame]:
        for frame in frames:
            for cells in frame:
                forms = set() if cells.name.casefold() in verbatim else set(FORMS)
                column = columns.setdefault(cells.name, _Column(forms))
                if cells.dtype == pl.String:
                    column.see(cells)
                else:
                    column.filled |= cells.null_count() < len(cells)
                    column.forms &= set(FORMS) if cells.dtype.is_integer() else {".", ","}
            yield frame

    with closing(Spool(watched())) as spool:
        mark = decimal or _decimal_mark(columns, ";" in separators)
        if mark == "," and not decimal:
            notes.append("Commas in numbers were read as decimal marks.")
        unwanted = _unwanted(columns, notes)
        for frame in spool:
            yield frame.drop(unwanted, strict=False).pipe(_convert, columns, mark, verbatim)


def tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Text without its padding, and null where that leaves nothing."""
    stripped = frame.with_columns(pl.col(pl.String).str.strip_chars())
    text = pl.col(pl.String)
    return stripped.with_columns(pl.when(text != "").then(text).name.keep())


def _all_match(cells: pl.Series, pattern: str) -> bool:
    whole = f"^(?:{pattern})$"
    return cells.head(64).str.contains(whole).all() and cells.str.contains(whole).all()


def _decimal_mark(columns: dict[str, _Column], semicolons: bool) -> str:
    """One mark for the whole log, shown by columns that only one mark can explain."""
    shown = {mark for c in columns.values() if len(c.marks) == 1 for mark in c.marks}
    if len(shown) == 1:
        return shown.pop()
    for name, column in columns.items():
        if len(column.marks) == 2 and column.marked and (semicolons or "," in column.marked):
            raise LogError(
                f"Column '{name}' holds {column.marked}, where the mark could set off decimals or "
                "thousands. Say which is the decimal mark: --decimal point or --decimal comma."
            )
    return "," if shown and semicolons else "."


def _unwanted(columns: dict[str, _Column], notes: list[str]) -> list[str]:
    names = []
    for name, column in columns.items():
        if name.startswith(UNNAMED) and not column.filled:
            names.append(name)
        elif name.startswith(f"{UNNAMED}0") and "integer" in column.forms:
            names.append(name)
            notes.append("The first column has no name, and was left out as a row index.")
        elif name.startswith(UNNAMED):
            notes.append(f"A column with no name is called '{name}'.")
    return names


def _convert(
    frame: pl.DataFrame, columns: dict[str, _Column], mark: str, verbatim: Collection[str]
) -> pl.DataFrame:
    changes = []
    for index, (name, dtype) in enumerate(frame.schema.items()):
        column, cells = columns[name], pl.nth(index)
        if dtype != pl.String or not column.filled or name.casefold() in verbatim:
            continue
        if "integer" in column.forms:
            changes.append(cells.cast(pl.Int64 if column.fits else pl.String))
        elif "plain" in column.forms and (mark == "." or "," not in column.forms):
            changes.append(cells.cast(pl.Float64))
        elif {"number", mark} <= column.forms:
            changes.append(_pointed(cells, mark).cast(pl.Float64))
        elif mark == "," or mark in column.forms:
            number = cells.str.contains(rf"^{NUMBERS[mark]}\s?%?$")
            changes.append(pl.when(number).then(_pointed(cells, mark)).otherwise(cells))
    return frame.with_columns(changes)


def _pointed(cells: pl.Expr, mark: str) -> pl.Expr:
    """Numbers with no thousands marks, and a point before the decimals."""
    thousands = SPACES + ("," if mark == "." else ".")
    return cells.str.replace_all(f"[{thousands}]", "").str.replace(",", ".", literal=True)
