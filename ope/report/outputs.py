"""Writing a report where the settings ask."""

import os
import sys
from pathlib import Path
from typing import Any

from ope.atomic import check_output
from ope.errors import SettingError
from ope.logs.roles import is_none
from ope.logs.sources import input_paths
from ope.report.formats import FILES, Document, csv_text, json_text, results_frame, write_files
from ope.report.report import Report
from ope.report.terminal import as_text, report_text, warning_section
from ope.settings import Settings


def check_outputs(source: Any, settings: Settings) -> None:
    if not settings.output:
        return
    inputs = input_paths(source)
    if not is_none(settings.action_table):
        inputs += input_paths(settings.action_table)
    if settings.config is not None:
        inputs.append(Path(settings.config))
    for path in settings.output:
        if not isinstance(path, str | os.PathLike):
            raise SettingError(f"--output must be a file's name, not {path!r}.")
        check_output(path, FILES, inputs)


def printed(document: Document, format: str | None) -> tuple[str, str]:
    """What goes to standard output, and what to standard error."""
    if format == "json":
        return json_text(document), ""
    if format == "csv":
        warnings = as_text([warning_section(document)])
        return csv_text(results_frame(document)), warnings and warnings + "\n"
    return report_text(document) + "\n", ""


def deliver(report: Report, settings: Settings) -> Report:
    write_files(report._document, settings.output)
    if settings.format is not None:
        result, warnings = printed(report._document, settings.format)
        print(result, end="")
        print(warnings, end="", file=sys.stderr)
    return report
