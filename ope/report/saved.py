"""Reading a saved report, and refusing a file that is not a whole one."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ope.errors import SettingError
from ope.report.document import SCHEMA_VERSION, Document

REMEDY = "Write a report with: ope evaluate LOG -o report.json"


@dataclass(frozen=True)
class _OrNull:
    shape: Any


_FIGURE = _OrNull(float)


def _interval(name: str, shape: Any = _FIGURE) -> dict[str, Any]:
    return dict.fromkeys([name, f"{name}_low", f"{name}_high"], shape)


_POLICY = {"policy": str}
_LIFT = _POLICY | dict.fromkeys(["difference", "low", "high"], _FIGURE)
_RESULT = _POLICY | {"estimator": str, "horizon": int, "accepted": _FIGURE, "ess": _FIGURE}
_RESULTS = [_RESULT | _interval("value") | _interval("regret")]
_CURVE = _interval("value", [_FIGURE]) | _interval("regret", [_FIGURE])
_ACTION = {"action": str, "rows": int, "events": int, "ess": _FIGURE, "mean_reward": _FIGURE}

# What the views read. Other fields are kept as they are. The key `str` stands for any key.
_SHAPE = {
    "log": {"name": str, "rows": int, "dropped": int, "direction": str, "features_guessed": bool}
    | dict.fromkeys(["actions", "features", "notes"], [str])  # noqa: RUF024
    | _interval("logged_value"),
    "replay": {"estimator": str, "acceptance_rate": float}
    | dict.fromkeys(["horizon", "warm_rows", "longest_delay"], int),
    "policies": [_POLICY | {"learns": bool}],
    "benchmark": {"name": str} | _interval("value"),
    "results": _RESULTS,
    "lifts": [_LIFT],
    "frozen": [_POLICY | {"after_steps": int} | _interval("value")],
    "extrapolated": _RESULTS,
    "bounds": [_POLICY | {"method": str, "value_low": _FIGURE, "value_high": _FIGURE}],
    "segments": [
        _LIFT
        | {"segment": str, "rows": int, "logged_value": _FIGURE, "hurts": bool}
        | _interval("value")
    ],
    "curves": [_POLICY | {"steps": [float], "shares": {str: [_FIGURE]}} | _CURVE],
    "support": {
        "largest_weight": _FIGURE,
        "weights": _OrNull({"edges": [float], "shares": [_FIGURE]}),
        "actions": [_ACTION],
    },
    "tuning": [_POLICY | {"value": _FIGURE, "chosen": bool}],
    "verdict": {"best": _OrNull(str), "text": str},
    "gate": _OrNull({"passed": bool, "text": str}),
    "warnings": [{"code": str, "policy": _OrNull(str), "message": str}],
    "settings": {
        "confidence": float,
        "replicates": int,
        "batch": int,
        "order": str,
        "version": str,
    },
    "command": str,
}


def read_document(path: str | os.PathLike[str]) -> Document:
    try:
        document = json.loads(Path(path).read_bytes())
        json.dumps(document, allow_nan=False)
    except OSError as error:
        raise SettingError(f"Cannot read the report {path}: {error.strerror}. {REMEDY}") from error
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path} is not valid JSON ({error}). {REMEDY}") from error
    version = document.get("schema_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise SettingError(f"{path} is not a report of ope: it has no schema_version. {REMEDY}")
    if version > SCHEMA_VERSION:
        raise SettingError(
            f"{path} is a version {version} report, and this ope reads up to version "
            f"{SCHEMA_VERSION}. Upgrade ope."
        )
    if fault := _misfit(document, _SHAPE, "") or _mismatch(document):
        raise SettingError(
            f"{path} is not a whole report: '{fault.lstrip('.')}' is missing or damaged. {REMEDY}"
        )
    return dict(document)


def _misfit(value: Any, shape: Any, where: str) -> str | None:
    """The first place that does not have its shape."""
    if isinstance(shape, _OrNull):
        return None if value is None else _misfit(value, shape.shape, where)
    if isinstance(shape, type):
        if type(value) is int:
            return None if shape in (int, float) and abs(value) < 2**63 else where
        return None if type(value) is shape else where
    if type(value) is not type(shape):
        return where
    if isinstance(shape, list):
        parts = [(each, shape[0], f"{where}[{index}]") for index, each in enumerate(value)]
    else:
        fields = dict.fromkeys(value, shape[str]) if str in shape else shape
        parts = [(value.get(key, ...), each, f"{where}.{key}") for key, each in fields.items()]
    return next(filter(None, (_misfit(*part) for part in parts)), None)


def _mismatch(document: Document) -> str | None:
    """The first part that does not agree with the rest."""
    policies = [row["policy"] for row in document["policies"]]
    scored = [(row["policy"], row["estimator"]) for row in document["results"]]
    estimators = dict.fromkeys(name for _, name in scored)
    weights = document["support"]["weights"]
    agrees = {
        "results": document["replay"]["estimator"] in estimators
        and scored == [(policy, name) for policy in policies for name in estimators],
        "lifts": [row["policy"] for row in document["lifts"]] == policies,
        "curves": [row["policy"] for row in document["curves"]] == policies
        and all(
            len(series) == len(curve["steps"]) > 0
            for curve in document["curves"]
            for series in (*(curve[key] for key in _CURVE), *curve["shares"].values())
        ),
        "support": not weights or len(weights["edges"]) == len(weights["shares"]) + 1,
    }
    return next((name for name, holds in agrees.items() if not holds), None)
