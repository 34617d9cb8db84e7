"""Which rows stand for a log that is too long to look at whole."""

from collections.abc import Sequence

import numpy as np

from ope.data.table import Table
from ope.io.schemas import row_cells
from ope.numerics.arrays import Counts, distinct

PREVIEW_ROWS = 65_536
PREVIEW_BYTES = 128 * 2**20
GLANCE_CELLS = 2**21
_RUNS = 64
# In a long log, so many runs would have most of the file decoded.
_LONG, _LONG_RUNS, _LONG_STRIDE = 8_000_000, 16, 2_000_000


def preview_positions(table: Table, numbers_per_row: int) -> Counts:
    """Evenly spaced runs of rows, which a columnar file gives without being read whole."""
    size = min(PREVIEW_ROWS, max(PREVIEW_BYTES // (8 * numbers_per_row or 1), _RUNS))
    if table.rows <= size:
        return np.arange(table.rows)
    if table.rows > _LONG:
        strides = np.linspace(0, (table.rows - 1) // _LONG_STRIDE, _LONG_RUNS).astype(np.int64)
        starts = np.unique(strides) * _LONG_STRIDE
        runs = starts[:, None] + np.arange(size // len(starts))
        return runs[runs < table.rows]
    length = size // _RUNS
    starts = np.arange(_RUNS) * (table.rows - length) // (_RUNS - 1)
    return _in_file_order((starts[:, None] + np.arange(length)).ravel(), table.rows, table)


def glance_positions(table: Table, columns: Sequence[str]) -> Counts:
    """Three runs, each from the start of a part if there are enough, as that decodes least."""
    cells = row_cells(table.source.schema[column] for column in columns) if columns else 1
    size = min(PREVIEW_ROWS, max(GLANCE_CELLS // cells, 3 * _RUNS))
    if table.rows <= size:
        return np.arange(table.rows)
    starts = np.arange(3) * table.rows // 3
    if table.parts >= 3:
        starts = np.array(table.starts)[np.arange(3) * table.parts // 3]
    runs = distinct(starts[:, None] + np.arange(size // 3))
    return runs[runs < table.rows]


def sample_ranks(table: Table, rows: int, size: int) -> Counts:
    """A uniform choice among `rows` rows."""
    rng = np.random.default_rng([table.seed % 2**64, size])
    ranks = np.sort(rng.choice(rows, size, replace=False, shuffle=False))
    return _in_file_order(ranks, rows, table)


def _in_file_order(ranks: Counts, rows: int, table: Table) -> Counts:
    return rows - 1 - ranks[::-1] if table.ranges.newest_first else ranks
