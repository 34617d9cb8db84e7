"""Files and frames become a validated Log that yields typed array chunks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ope.logs.chunk import CLUSTERS, FOLDS, GROUPS, Chunk
    from ope.logs.features import Encoding
    from ope.logs.log import Log
    from ope.logs.opening import open_log
    from ope.logs.options import LogOptions
    from ope.logs.readings import ColumnReading

__all__ = [
    "CLUSTERS",
    "FOLDS",
    "GROUPS",
    "Chunk",
    "ColumnReading",
    "Encoding",
    "Log",
    "LogOptions",
    "open_log",
]

# Imported on first use, so that the command line can show the options without numba or polars.
_MODULES = dict.fromkeys(["CLUSTERS", "FOLDS", "GROUPS", "Chunk"], "chunk") | {
    "ColumnReading": "readings",
    "Encoding": "features",
    "Log": "log",
    "LogOptions": "options",
    "open_log": "opening",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
