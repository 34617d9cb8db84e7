"""A job as a TOML file: flags as keys, and `logs` for the files."""

import os
import tomllib
from pathlib import Path
from typing import Any

from ope.errors import SettingError
from ope.stores import Place, cause_of, is_url, locate

_ALIASES = {"policy": "policies"} | {
    x: f"{x}s" for x in ("estimator", "log", "outcome", "guardrail")
}
_PATHS = ("logs", "output", "report", "action_table")


def read_config(where: str | os.PathLike[str]) -> dict[str, Any]:
    """Relative paths start at the file's own folder, so that a job runs the same from anywhere."""
    path = locate(where)
    try:
        table = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise SettingError(f"Cannot read the config file {path}: {cause_of(error)}.") from error
    except ValueError as error:
        raise SettingError(f"The config file {path} is not valid TOML: {error}.") from error
    options: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lstrip("-").lower().replace("-", "_")
        key = _ALIASES.get(key, key)
        if key in options or (isinstance(value, dict) and key != "action_cost"):
            fault = "is set twice" if key in options else "is a table"
            raise SettingError(f"'{written}' {fault} in {path}. Write each flag once: key = value.")
        if key in _PATHS:
            paths = value if isinstance(value, list) else [value]
            placed = [_beside(path, str(each)) for each in paths]
            value = placed if isinstance(value, list) else placed[0]
        options[key] = value
    return options


def _beside(config: Place, text: str) -> str:
    if is_url(text):
        return text
    path = Path(text).expanduser()
    return str(path if path.is_absolute() else config.parent / str(path))
