"""A feature column becomes numbers. An encoder sees every row once, and then fills in matrices."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from ope.data.hashing import spread_labels
from ope.data.labels import look_up, spellings
from ope.data.names import natural_key
from ope.data.times import Clock
from ope.data.values import TRUTH, cells, flatten, labels, numbers, tidy
from ope.errors import LogError
from ope.numerics.arrays import Codes, Floats, read_only
from ope.numerics.compiled import kernel

MAX_LEVELS = 64  # a category with more is hashed
HASH_WIDTH = 32
_BLOCK_BYTES = 2**19  # of a matrix, filled column by column while it is in the cache


class BadCell(Exception):
    """A column, a row of the series and a problem. The catcher knows where the row came from."""


class Moments:
    """The mean and spread of each column of a matrix, over its finite cells."""

    def __init__(self, width: int) -> None:
        self._sums = np.zeros((4, width))  # a first value; the count, sum and squares about it

    def add(self, values: Floats) -> int:
        """Returns the number of cells that are missing."""
        before = self._sums[1].sum()
        if values.shape[1] == 1:
            _add_column(read_only(values.reshape(-1)), self._sums, 0)
        else:
            for index, column in enumerate(read_only(values.T)):
                _add_column(column, self._sums, index)
        return values.size - int(self._sums[1].sum() - before)

    def standard(self, name: str) -> tuple[Floats, Floats]:
        """The centre and the scale."""
        origin, count, total, squares = self._sums
        if not np.isfinite(squares).all():
            raise LogError(f"Feature '{name}' holds numbers too large to square. Rescale it.")
        shift = total / np.maximum(count, 1)
        scale = np.sqrt(np.maximum(squares / np.maximum(count, 1) - shift**2, 0))
        # A sum's last bits depend on the order of the rows, and a learner would amplify them.
        grid = np.ldexp(1.0, np.frexp(np.maximum(scale, 1e-150) * math.sqrt(2))[1] - 34)
        center = np.where(scale > 0, np.round(origin / grid + shift / grid) * grid, origin)
        scale = np.round(scale / grid) * grid
        return center, np.where(scale > 0, scale, 1.0)


class Encoder(ABC):
    """Before it has observed a row, it stands for the kind of its column."""

    names: list[str]
    center: Floats
    scale: Floats
    missing = 0

    def __init__(self, column: str) -> None:
        self.column = column

    @property
    def lossy(self) -> bool:
        """Whether the user should be told what was done to the column."""
        return self.missing > 0

    @abstractmethod
    def typed(self, series: pl.Series) -> pl.Series:
        """The cells as what they were taken to be."""

    @abstractmethod
    def observe(self, series: pl.Series) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Settle the names, centres and scales."""

    @abstractmethod
    def values(self, series: pl.Series) -> np.ndarray:
        """A matrix with NaN for what is missing, or the index of each row's 1."""

    @abstractmethod
    def describe(self) -> str: ...


class Numeric(Encoder):
    """One number. A missing or infinite one becomes the mean."""

    kind = "numeric"

    def __init__(self, column: str, width: int = 1) -> None:
        super().__init__(column)
        self.names = [column] if width == 1 else [f"{column}[{i}]" for i in range(width)]
        self._moments = Moments(width)

    def typed(self, series: pl.Series) -> pl.Series:
        values = self.values(series)[:, 0]
        if (finite := np.isfinite(values)).all():
            return pl.Series(values)
        return pl.Series(np.where(finite, values, np.nan), nan_to_null=True)

    def observe(self, series: pl.Series) -> None:
        self.missing += self._moments.add(self.values(series))

    def finish(self) -> None:
        self.center, self.scale = self._moments.standard(self.column)

    def values(self, series: pl.Series) -> Floats:
        return numbers(series)[:, None]

    def describe(self) -> str:
        return self.kind + imputed(self.missing)


class Boolean(Numeric):
    kind = "boolean"

    def typed(self, series: pl.Series) -> pl.Series:
        return super().typed(series).cast(pl.Boolean)

    @staticmethod
    def spells(text: pl.Series) -> bool:
        return bool(tidy(text).is_in(list(TRUTH)).all())


class Instant(Numeric):
    kind = "time, as seconds"

    def __init__(self, column: str, clock: Clock) -> None:
        super().__init__(column)
        self._clock = clock

    def values(self, series: pl.Series) -> Floats:
        return self._clock.seconds(series)[:, None]


class Embedding(Numeric):
    """A list of numbers, as long in every row."""

    def __init__(self, column: str, width: int) -> None:
        super().__init__(column, width)
        self.kind = f"list of {width:,} numbers"

    def typed(self, series: pl.Series) -> pl.Series:
        return pl.Series(self.values(series))

    def values(self, series: pl.Series) -> Floats:
        items, lengths = flatten(series)
        width = len(self.names)
        if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
            raise BadCell(
                self.column,
                int(odd[0]),
                f"holds {lengths[odd[0]]:,} numbers where other rows hold {width:,}. "
                "Make the lists equally long, or leave the column out of --features",
            )
        values = np.full((len(series), width), np.nan)
        values[lengths > 0] = numbers(items).reshape(-1, width)
        return values


class Category(Encoder):
    """A 0 or 1 for each level, or for each hash bucket where there are many levels."""

    def __init__(self, column: str) -> None:
        super().__init__(column)
        self.names = [column]
        self._counts: Counter[str] = Counter()
        self._buckets = np.zeros(HASH_WIDTH)

    @property
    def _levels(self) -> list[list[str]]:
        """Each level's spellings, the commonest first."""
        ranked = sorted(self._counts, key=lambda label: (-self._counts[label], label))
        return sorted(spellings(ranked), key=lambda level: natural_key(level[0]))

    @property
    def hashed(self) -> bool:
        return len(self._counts) > MAX_LEVELS

    @property
    def lossy(self) -> bool:
        return self.hashed or any(len(each) > 1 for each in self._levels) or super().lossy

    def typed(self, series: pl.Series) -> pl.Series:
        return labels(series)

    def observe(self, series: pl.Series) -> None:
        distinct, counts = series.value_counts().get_columns()
        text = labels(distinct)
        self.missing += int(counts.filter(text.is_null()).sum())
        text, counts = text.drop_nulls(), counts.filter(text.is_not_null())
        self._buckets += np.bincount(self._bucket(text), counts.to_numpy(), HASH_WIDTH)
        for label, count in zip(text, counts, strict=True):
            if self.hashed:
                break
            self._counts[label] += count

    def finish(self) -> None:
        counts: list[float]
        if self.hashed:
            names, counts = [f"#{i}" for i in range(HASH_WIDTH)], list(self._buckets)
        else:
            names = [f"={level[0]}" for level in self._levels]
            counts = [sum(self._counts[label] for label in level) for level in self._levels]
        if self.missing:
            names, counts = [*names, "=(missing)"], [*counts, self.missing]
        self.names = [self.column + name for name in names]
        self.center = np.array(counts) / sum(counts)
        spread = np.sqrt(self.center * (1 - self.center))
        self.scale = np.where(spread > 0, spread, 1.0)

    def values(self, series: pl.Series) -> Codes:
        missing = len(self.names) - 1
        if self.hashed:
            codes = self._bucket(series)
            return np.where(codes < 0, np.int32(missing), codes)
        known = {label: code for code, level in enumerate(self._levels) for label in level}
        return np.array([*known.values(), missing], np.int32)[look_up(series, tuple(known))]

    def describe(self) -> str:
        text = f"categorical, {len(self._levels)} level{'s' * (len(self._levels) != 1)}"
        if merged := next((level for level in self._levels if len(level) > 1), None):
            text += f"; spellings such as {merged[1]!r} and {merged[0]!r} are one"
        if self.hashed:
            text = f"categorical, over {MAX_LEVELS} levels, hashed to {HASH_WIDTH}"
        return text + (f"; {self.missing:,} missing, a level of their own" if self.missing else "")

    def _bucket(self, series: pl.Series) -> Codes:
        return spread_labels(series, 0, HASH_WIDTH)


def imputed(missing: int) -> str:
    return f"; {missing:,} missing, imputed with the mean" if missing else ""


def encode(encoders: Sequence[Encoder], frame: pl.DataFrame, rows: int) -> Floats:
    """Rows × features, from finished encoders."""
    starts = np.cumsum([0, *(len(encoder.names) for encoder in encoders)]).tolist()
    matrix = np.empty((rows, starts[-1]))
    values = [read_only(encoder.values(cells(frame, encoder.column))) for encoder in encoders]
    step = max(_BLOCK_BYTES // (8 * starts[-1] or 1), 512)
    for low in range(0, rows, step):
        block = matrix[low : low + step]
        for encoder, own, start in zip(encoders, values, starts, strict=False):
            if own.ndim == 1:
                _place_ones(own, low, len(encoder.names), block, start)
            else:
                _place_numbers(own, low, encoder.center, block, start)
    return matrix


@partial(kernel, fastmath={"reassoc"})  # so that the sums can be vectorised
def _add_column(values: Floats, sums: Floats, index: int) -> None:
    if sums[1, index] == 0:
        for value in values:
            if math.isfinite(value):
                sums[0, index] = value
                break
    origin, count, total, squares = sums[0, index], 0.0, 0.0, 0.0
    for i in range(len(values)):
        finite = abs(values[i]) < math.inf
        offset = values[i] - origin if finite else 0.0
        count += 1.0 if finite else 0.0
        total += offset
        squares += offset * offset
    sums[1, index] += count
    sums[2, index] += total
    sums[3, index] += squares


@kernel
def _place_numbers(values: Floats, low: int, mean: Floats, block: Floats, start: int) -> None:
    for j in range(values.shape[1]):
        source, target, fill = values[low:, j], block[:, start + j], mean[j]
        for i in range(len(target)):
            target[i] = source[i] if abs(source[i]) < math.inf else fill


@kernel
def _place_ones(codes: Codes, low: int, width: int, block: Floats, start: int) -> None:
    for i in range(len(block)):
        block[i, start : start + width] = 0.0
        block[i, start + codes[low + i]] = 1.0
