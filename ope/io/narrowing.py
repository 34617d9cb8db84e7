"""A source is cut down to some of its rows, and then reads like a file that holds no others."""

import math
from collections.abc import Iterator
from functools import partial

import polars as pl

from ope.io.selection import Selection
from ope.io.source import Recipe, Source, changed
from ope.io.staging import stage


def narrow(source: Source, selection: Selection) -> None:
    """Rows that lie together are read in place. Others are copied, once for all passes."""
    copy = None
    if not selection.is_unbroken:
        unwritable = any(dtype.is_object() for dtype in source.schema.values())
        copy = stage(source.name, _frames(source, selection), room=math.inf if unwritable else None)
    source.keep_rows(selection, copy)
    source.recipe = source.recipe and Recipe(partial(_reopened, source.recipe, selection))


def _frames(source: Source, selection: Selection) -> Iterator[pl.DataFrame]:
    for stretch in selection.stretches:
        rows, mask = range(stretch.start, stretch.stop), stretch.mask()
        for frame in source.stream(source.scan(rows=rows), len(rows)):
            yield frame.filter(mask[: len(frame)])
            mask = mask[len(frame) :]


def _reopened(recipe: Recipe, selection: Selection) -> Source:
    source = recipe.open()
    if source.rows != selection.among:
        raise changed(source.name)
    narrow(source, selection)
    return source
