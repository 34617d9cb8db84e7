"""Which rows stand for a log that is too long to look at whole."""

import numpy as np

from ope.data.store import Store
from ope.numerics.arrays import Counts

PREVIEW_ROWS = 65_536
PREVIEW_BYTES = 128 * 2**20
_RUNS = 64
_READ_THROUGH = 2**21  # rows; in a longer log, reaching the middle of each part costs too much
_PARTS, _FEWEST_PARTS = 16, 4


def preview_positions(store: Store, numbers_per_row: int) -> Counts:
    """Evenly spaced runs of rows, which a columnar file gives without being read whole."""
    size = min(PREVIEW_ROWS, max(PREVIEW_BYTES // (8 * numbers_per_row or 1), _RUNS))
    if store.rows <= size:
        return np.arange(store.rows)
    bounds = np.unique(store.part_starts)
    if store.rows > _READ_THROUGH and len(bounds) > _FEWEST_PARTS:
        parts = np.unique(np.linspace(0, len(bounds) - 2, _PARTS).astype(np.int64))
        starts, length = bounds[parts], size // len(parts)
        return np.unique(np.minimum(starts[:, None] + np.arange(length), store.rows - 1))
    length = size // _RUNS
    starts = np.arange(_RUNS) * (store.rows - length) // (_RUNS - 1)
    return _in_file_order((starts[:, None] + np.arange(length)).ravel(), store.rows, store)


def sample_ranks(store: Store, rows: int, size: int) -> Counts:
    """A uniform choice among `rows` rows."""
    rng = np.random.default_rng([store.seed % 2**64, size])
    return _in_file_order(
        np.sort(rng.choice(rows, size, replace=False, shuffle=False)), rows, store
    )


def _in_file_order(ranks: Counts, rows: int, store: Store) -> Counts:
    return rows - 1 - ranks[::-1] if store.newest_first else ranks
