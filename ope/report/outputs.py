"""Writing a report where the settings ask."""

from typing import Any

from ope.atomic import check_output
from ope.logs.sources import input_paths
from ope.report.report import Report
from ope.settings import Settings

SUFFIXES = (".json", ".csv", ".parquet", ".html")


def check_outputs(source: Any, settings: Settings) -> None:
    for path in settings.output:
        check_output(path, SUFFIXES, input_paths(source))


def deliver(report: Report, settings: Settings) -> Report:
    return report
