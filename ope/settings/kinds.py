"""The kinds of value that options take.

Each is a type, then its constraints and the words that complete "must be", then any readers. These
turn what people write into the type, and raise ValueError where they cannot.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from datetime import date
from numbers import Real
from typing import Annotated, Any

from msgspec import Meta


def number(value: Any) -> float:
    """msgspec's own reading refuses numpy's numbers and ".5", and takes "inf"."""
    real = isinstance(value, str | Real) and not isinstance(value, bool)
    if not (real and math.isfinite(found := float(value))):
        raise ValueError
    return found


def share(value: Any) -> float:
    """0.05, or 5%."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return number(value.strip()[:-1]) / 100
    return number(value)


def whole(value: Any) -> float:
    return int(found) if (found := number(value)).is_integer() else found


def truth(value: Any) -> Any:
    return bool(value) if not isinstance(value, Sized) and value in (True, False) else value


def label(value: Any) -> Any:
    """A number or a truth value, as a log's cell would be spelled."""
    return str(value).lower() if isinstance(truth(value), bool | Real) else value


def several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set | Iterator) else (value,)


def names(value: Any) -> Any:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


def split_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma is put in quotes, as in a CSV header."""
    found = re.findall(r"""\s*(?:"((?:[^"]|"")*)"\s*|'([^']*)'\s*|([^,]*)),""", text + ",")
    return [double.replace('""', '"') or single or bare.strip() for double, single, bare in found]


def join_names(names: Iterable[str]) -> str:
    """The text that `split_names` reads as these."""
    return ",".join(
        '"' + name.replace('"', '""') + '"' if re.search("^['\"]|,", name) else name
        for name in names
    )


def words(value: Any) -> tuple[str, ...]:
    text = [str(each).lower().replace("_", "-") for each in several(value)]
    return tuple(dict.fromkeys(word for each in text for word in split_names(each)))


def span(value: Any) -> tuple[float, float]:
    ends = value.split(",") if isinstance(value, str) else several(names(value))
    low, high = map(number, ends)
    if low >= high:
        raise ValueError
    return low, high


def moment(value: Any) -> Any:
    """As it would be typed. What it means depends on the log's time column."""
    if isinstance(value, date):
        return value.isoformat()
    counted = isinstance(value, Real) and not isinstance(value, bool)
    return str(value) if counted or type(value).__name__ == "datetime64" else value


def such_that(holds: Callable[[Any], bool]) -> Callable[[Any], Any]:
    """A reader that only judges, for what a type cannot say."""

    def read(value: Any) -> Any:
        if not holds(value):
            raise ValueError
        return value

    return read


Whole = Annotated[int, Meta(ge=0, lt=2**53, description="a whole number, 0 or more"), whole]
Count = Annotated[int, Meta(ge=1, lt=2**53, description="a whole number, at least 1"), whole]
Amount = Annotated[float, Meta(ge=0, description="a number, 0 or more"), number]
Share = Annotated[float, Meta(ge=0, lt=1, description="a share from 0 to below 1"), number]
Level = Annotated[float, Meta(gt=0, lt=1, description="between 0 and 1, such as 0.95"), number]
Span = Annotated[tuple[float, float], Meta(description="LOW,HIGH, rising"), span]
Switch = Annotated[bool, Meta(description="true or false"), truth]
ColumnName = Annotated[str, Meta(description="a column's name")]
Label = Annotated[str, Meta(description="an action's label"), label]
Moment = Annotated[str, Meta(description="a date such as 2024-06-03, a time or a number"), moment]
Names = Annotated[str | Sequence[Any], Meta(description="a name or a list of names"), names]
Several = Annotated[tuple[Any, ...], Meta(description="one value or a list"), several]
Words = Annotated[tuple[str, ...], Meta(description="names"), words]
SomeWords = Annotated[tuple[str, ...], Meta(min_length=1, description="at least one name"), words]
_is_path = such_that(lambda value: isinstance(value, str | os.PathLike))
File = Annotated[Any, Meta(description="a file's name"), _is_path]
