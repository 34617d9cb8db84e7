"""What kind of feature a column is, or why it is none, judged from some of its cells."""

import re

import numpy as np
import polars as pl

from ope.logs.encoders import MAX_LEVELS, Boolean, Category, Embedding, Encoder, Instant, Numeric
from ope.logs.names import is_index, words
from ope.logs.times import EPOCH_FLOOR, Clock, spells_dates
from ope.logs.values import blank, flatten, holds_numbers, is_list, is_text, labels, numbers

CONSTANT, ID, INDEX = "constant", "looks like an id", "a row index"

_UNIT = (
    "user|session|customer|visitor|client|account|member|device|cookie|patient|person|player|"
    "subscriber|household|subject|participant"
)
_FEW_ROWS = 20  # with fewer, a true feature may well differ in every row


def choose_encoder(column: str, series: pl.Series) -> Encoder | str:
    """An encoder for the column, or the reason that none fits."""
    dtype = series.dtype
    if isinstance(dtype, pl.List | pl.Array):
        items, lengths = flatten(series)
        widths = np.unique(lengths[lengths > 0])
        if is_text(items.dtype) or not holds_numbers(items.dtype) or len(widths) != 1:
            return "not lists of numbers of one length"
        return Embedding(column, int(widths[0]))
    if isinstance(dtype, pl.Date | pl.Datetime | pl.Time):
        return Instant(column, Clock())
    if not holds_numbers(dtype):
        return f"holds {dtype}"
    if dtype == pl.Boolean:
        return Boolean(column)
    if not is_text(dtype):
        return Category(column) if _named_id(column) else Numeric(column)
    distinct = series.unique().cast(pl.String)
    distinct = distinct.filter(~blank(distinct))
    if distinct.is_empty() or _named_id(column):
        return Category(column)
    if Boolean.spells(distinct):
        return Boolean(column)
    coded = distinct.str.contains(r"^\s*0\d").any()  # 007 is a code
    if not coded and np.isfinite(numbers(distinct.head(2000))).mean() >= 0.9:
        return Numeric(column)
    return Category(column)


def objection(encoder: Encoder, series: pl.Series, of_actions: bool = False) -> str | None:
    """Why a column that nobody named should not be a feature."""
    column = encoder.column
    if is_index(column):
        return INDEX
    if isinstance(encoder, Instant) or (is_text(series.dtype) and spells_dates(series)):
        return "a time"
    if is_list(series.dtype):
        return CONSTANT if series.n_unique() == 1 else None
    if isinstance(encoder, Category):
        return _category_objection(column, labels(series), of_actions)
    values = numbers(series)
    if not (finite := np.isfinite(values)).all():
        values = values[finite]
    if not len(values) or values.min() == values.max():
        return CONSTANT
    return None if of_actions else _number_objection(column, values)


def named_like_id(column: str) -> bool:
    return _named_id(column) or _named_unit(column)


def _named_id(column: str) -> bool:
    parts = words(column)
    return bool(parts) and (parts[-1] in ("id", "uuid", "guid", "uid") or _named_unit_id(column))


def _named_unit_id(column: str) -> bool:
    return bool(re.search(f"({_UNIT})(id|uuid|key|hash)$|^uid$", "".join(words(column))))


def _named_unit(column: str) -> bool:
    return bool(re.fullmatch(f"({_UNIT})(name|no|number)?|email|ip", "".join(words(column))))


def _category_objection(column: str, text: pl.Series, of_actions: bool) -> str | None:
    if text.n_unique() == 1:
        return CONSTANT
    text = text.drop_nulls()
    distinct = text.unique(maintain_order=True)
    levels, some = len(distinct), distinct.head(200)
    if _named_unit_id(column) or (_named_unit(column) and levels > _FEW_ROWS):
        return ID
    unique = levels == len(text) and (of_actions or levels >= _FEW_ROWS or _named_id(column))
    if not unique and levels <= MAX_LEVELS:
        return None
    if some.str.contains(r"\S+\s+\S+\s+\S+").sum() > len(some) / 2:
        return "free text"
    minted = some.str.contains(r"^[0-9a-fA-F-]{16,}$|^(?i:u|s|" + _UNIT + r")[-_]?\d+$").all()
    return ID if unique or minted or _named_id(column) or levels > len(text) / 2 else None


def _number_objection(column: str, values: np.ndarray) -> str | None:
    parts = words(column)
    timelike = {"time", "timestamp", "date", "ts", "at", "epoch"}.intersection(parts)
    if timelike and values.min() >= EPOCH_FLOOR:
        return "a time"
    if not all((some == np.floor(some)).all() for some in (values[:100], values)):
        return None
    if _named_unit(column) and len(np.unique(values)) > _FEW_ROWS:
        return ID
    if len(values) < _FEW_ROWS or values.max() - values.min() < len(values) - 1:
        return None
    steps = np.diff(np.sort(values))
    return INDEX if steps.min() > 0 and np.median(steps) == 1 else None
