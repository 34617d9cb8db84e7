"""Vowpal Wabbit's decision-service JSON."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ope.io.events import Event, FormatError, Vector, add_hashed, as_number, malformed
from ope.io.json_lines import parse_object


def dsjson_events(
    lines: Iterable[tuple[int, str]], path: Path, width: int, notes: list[str]
) -> Iterator[Event]:
    """An event for each decision that was acted on."""
    passed = 0
    for number, line in lines:
        if not line.strip():
            continue
        record = parse_object(line, number, path)
        if record.get("_skipLearn") or ("RewardValue" in record and "c" not in record):
            passed += 1
            continue
        try:
            event = _event(number, record, width)
        except (FormatError, RecursionError) as error:
            raise malformed(path, number, line, error) from None
        yield event
    if passed:
        notes.append(
            f"Passed over {passed:,} line(s) of {path.name} that are marked _skipLearn, "
            "or hold a reward with no decision."
        )


def _event(line: int, record: dict[str, Any], width: int) -> Event:
    context = _field(record, "c", dict) or {}
    if "_outcomes" in record or "_slots" in context:
        raise FormatError("it holds several slots, and only single decisions can be evaluated")
    ranked, actions = _field(record, "a", list) or [], _field(context, "_multi", list) or []
    if not all(type(id_) is int and 0 < id_ <= (len(actions) or 2**32) for id_ in ranked):
        raise FormatError("'a' must list places in '_multi', counted from 1")
    pool = sorted(set(ranked)) or range(1, len(actions) + 1)
    dropped = _number(record, "pdrop") or 0.0
    if not 0 <= dropped < 1:
        raise FormatError("'pdrop' must be at least 0 and below 1")
    cells = {
        "action": _action(record),
        "cost": _number(record, "_label_cost"),
        "propensity": _number(record, "_label_probability"),
        "weight": 1 / (1 - dropped),
    }
    if time := _field(record, "Timestamp", str):
        cells["time"] = time.encode(errors="replace").decode()  # JSON can spell half a character
    features = [_features(actions[id_ - 1], width) for id_ in pool] if actions else None
    return Event(line, cells, _features(context, width), [str(id_) for id_ in pool], features)


def _action(record: dict[str, Any]) -> int | None:
    action, index = _field(record, "_label_Action", int), _field(record, "_labelIndex", int)
    if index is not None and action not in (None, 0, index + 1):
        raise FormatError("'_label_Action' must be one more than '_labelIndex'")
    action = action if index is None else index + 1
    if action is not None and not 0 < action < 2**32:
        raise FormatError("'_label_Action' counts from 1, and '_labelIndex' from 0")
    return action


def _field(record: dict[str, Any], key: str, *types: type) -> Any:
    value = record.get(key)
    if value is not None and type(value) not in types:
        raise FormatError(f"'{key}' cannot be a {type(value).__name__}")
    return value


def _number(record: dict[str, Any], key: str) -> float | None:
    value = _field(record, key, int, float)
    if value is None:
        return None
    return as_number(value, f"'{key}' is too large") + 0.0  # −0.0 becomes 0.0


def _features(node: Any, width: int) -> Vector:
    vector: Vector = {}
    for name, value in _leaves(node, ""):
        add_hashed(vector, name, value, width)
    return vector


def _leaves(node: Any, name: str) -> Iterator[tuple[str, float]]:
    """Keys that start with an underscore are not features, except for `_text`."""
    if isinstance(node, dict):
        for key, value in node.items():
            if key == "_text" and isinstance(value, str):
                yield from ((f"{name}^{word}", 1.0) for word in value.split())
            elif not key.startswith("_"):
                yield from _leaves(value, f"{name}^{key}")
    elif isinstance(node, list):
        for place, item in enumerate(node):
            yield from _leaves(item, name if isinstance(item, dict | str) else f"{name}^{place}")
    elif isinstance(node, str):
        yield f"{name}={node}", 1.0
    elif node:
        yield name, as_number(node, "a feature is too large")
