"""The result of an evaluation."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ope.io.atomic import check_output
from ope.report.formats import FILES, results_frame, write_files
from ope.report.terminal import report_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """A view of the JSON document, which holds everything that can be shown."""

    def __init__(self, document: dict[str, Any], inputs: Sequence[Path] = ()) -> None:
        self._document, self._inputs = document, inputs

    @property
    def results(self) -> pl.DataFrame:
        """One row for each policy and estimator."""
        return results_frame(self._document)

    def to_dict(self) -> dict[str, Any]:
        """A copy of the whole document, in the types of strict JSON."""
        return copy.deepcopy(self._document)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .json, .csv, .parquet or .html file. Only .json can be loaded again."""
        check_output(path, FILES, self._inputs)
        write_files(self._document, [path])

    def plot(self, *names: str) -> "Figure":
        """Every plot, or some of: values, regret, learning, actions, estimators, support."""
        from ope.report.figures import figure

        return figure(self._document, names)

    def __repr__(self) -> str:
        return report_text(self._document)

    def _repr_html_(self) -> str:
        from ope.report.page import fragment

        return fragment(self._document)


def load_report(path: str | os.PathLike[str]) -> Report:
    """Read a report that was saved as JSON."""
    from ope.report.saved import read_document

    return Report(read_document(path))
