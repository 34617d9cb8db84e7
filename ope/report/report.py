"""The result of an evaluation."""

import copy
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from ope.io.atomic import check_output
from ope.report.formats import FILES, results_frame, write_files
from ope.report.text import report_text
from ope.stores import Place

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """A view of the JSON document, which holds everything that can be shown."""

    def __init__(
        self, document: dict[str, Any], inputs: Sequence[Place] = (), verbose: bool = False
    ) -> None:
        self._document, self._inputs, self._verbose = document, inputs, verbose

    @property
    def results(self) -> pl.DataFrame:
        """One row for each policy and estimator, by exact replay unless a horizon was given."""
        return results_frame(self._document)

    def to_dict(self) -> dict[str, Any]:
        """A copy of the whole document, in the types of strict JSON."""
        return copy.deepcopy(self._document)

    def to_text(self, verbose: bool = False) -> str:
        """The report as the terminal shows it: short, or with every table."""
        return report_text(self._document, verbose)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .json, .csv, .parquet or .html file. Only .json can be loaded again."""
        check_output(path, FILES, self._inputs)
        write_files(self._document, [path])

    def plot(self, *names: str, replay: bool = False) -> "Figure":
        """Every plot, or some of: values, regret, learning, actions, estimators, support.

        They show the deployment where there is one; `replay` shows the exact replay instead.
        """
        from ope.report.figures import figure

        return figure(self._document, names, replay=replay)

    def __repr__(self) -> str:
        return self.to_text(self._verbose)

    def _repr_html_(self) -> str:
        from ope.report.page import fragment

        return fragment(self._document)


def load_report(path: str | os.PathLike[str], verbose: bool = False) -> Report:
    """Read a report that was saved as JSON."""
    from ope.report.saved import read_document

    return Report(read_document(path), verbose=verbose)
