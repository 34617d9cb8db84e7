"""A source's columns are given their roles, checked and encoded: a Log, read in Batches."""

from ope.data.batch import CLUSTERS, FOLDS, GROUPS, Batch
from ope.data.log import Log
from ope.data.opening import open_log

__all__ = ["CLUSTERS", "FOLDS", "GROUPS", "Batch", "Log", "open_log"]
