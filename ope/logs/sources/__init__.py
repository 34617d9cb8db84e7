"""Every source becomes a Table."""

from ope.logs.sources.opening import open_table
from ope.logs.sources.paths import input_paths

__all__ = ["input_paths", "open_table"]
