"""The result of an evaluation."""

import copy
from typing import Any

import polars as pl

RESULT_TYPES = {"policy": pl.String, "estimator": pl.String, "horizon": pl.Int64} | dict.fromkeys(
    ["accepted", "ess", "value", "value_low", "value_high", "regret", "regret_low", "regret_high"],
    pl.Float64,
)


class Report:
    """A view of the JSON document, which holds everything that can be shown."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    @property
    def results(self) -> pl.DataFrame:
        """One row for each policy and estimator."""
        return pl.DataFrame(self._document["results"], schema=RESULT_TYPES)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._document)
