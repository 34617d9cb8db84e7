"""Tables whose rows are parsed once and held ready."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any
from uuid import uuid4

import polars as pl

from ope.errors import LogError
from ope.io.failures import reading
from ope.io.schemas import PART_ROWS, Headers, conform, flatten, frame_rows, gaps, unite
from ope.io.source import Source
from ope.io.spool import Spool

_PARSING = Lock()  # so that a worker's threads share one parse


@dataclass
class Parsed:
    """What a reader makes of its source. It may fill in the rest while `frames` is consumed."""

    frames: Iterable[pl.DataFrame] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    locate: Callable[[int], str] | None = None
    idle: Sequence[str] = ()  # columns of the reader's making that turned out to say nothing


class StagedTable(Source):
    """A source that is parsed once. Given a recipe, it pickles as that and not as its rows."""

    def __init__(
        self,
        name: str,
        parsed: Parsed,
        recipe: Callable[[], Parsed] | None = None,
        spill: bool = True,
    ) -> None:
        self.name = name
        self._recipe = _Recipe(name, recipe) if recipe else None
        spool = _stage(name, parsed, spill)
        self._spool: Spool | None = spool
        self.part_rows = spool.rows
        self.defaults, self._locate = parsed.defaults, parsed.locate
        try:
            self.schema = unite(spool.schemas, name)
        except BaseException:
            spool.close()
            raise
        for column in parsed.idle:
            self.schema.pop(column, None)
        self.notes = [*parsed.notes, *gaps(spool.schemas, self.schema)]

    def frames(self, columns: Sequence[str], part: int | None = None) -> Iterator[pl.DataFrame]:
        schema = {name: self.schema[name] for name in columns}
        for index in range(len(self.part_rows)) if part is None else [part]:
            with reading(self.name):
                frame = conform(self._ready().read(index, schema), schema, self.part_rows[index])
            yield from frame.iter_slices(frame_rows(schema.values()))

    def _ready(self) -> Spool:
        if self._spool is not None:
            return self._spool
        with _PARSING:
            spool = _stage_again(self._recipe)
        if spool.rows != self.part_rows:
            raise LogError(f"{self.name} changed while it was being read. Run again on a copy.")
        return spool

    def locate(self, row: int) -> str:
        return self._locate(row) if self._locate else super().locate(row)

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()

    def __getstate__(self) -> Mapping[str, Any]:
        return vars(self) | ({"_spool": None} if self._recipe else {})


@dataclass(frozen=True)
class _Recipe:
    name: str
    parse: Callable[[], Parsed] = field(compare=False)
    token: str = field(default_factory=lambda: uuid4().hex)


def _stage(name: str, parsed: Parsed, spill: bool = True) -> Spool:
    with reading(name):
        pieces = (piece for frame in parsed.frames for piece in frame.iter_slices(PART_ROWS))
        flat, headers = map(flatten, pieces), Headers()
        return Spool((each.rename(headers.renames(each.columns)) for each in flat), spill)


@lru_cache(maxsize=1)
def _stage_again(recipe: _Recipe) -> Spool:
    """A worker parses once for all its tasks."""
    return _stage(recipe.name, recipe.parse())
