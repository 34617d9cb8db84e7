"""The values and features of an object in Vowpal Wabbit's JSON."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ope.io.events import Features, FormatError, Vector, as_number, hashed

Record = dict[str, Any]


def value_at(record: Record, key: str, *types: type) -> Any:
    value = record.get(key)
    if value is not None and type(value) not in types:
        raise FormatError(f"'{key}' cannot be a {type(value).__name__}")
    return value


def number_at(record: Record, key: str) -> float | None:
    value = value_at(record, key, int, float)
    if value is None:
        return None
    return as_number(value, f"'{key}' is too large") + 0.0  # −0.0 becomes 0.0


@lru_cache(maxsize=256)  # an item is often the same in event after event
def feature_vector(features: Features, width: int) -> Vector:
    return hashed((feature for feature in features if feature[1]), width)


def leaves(node: Any, name: str) -> Iterator[tuple[str, float]]:
    """Keys that start with an underscore are not features, except for `_text`."""
    if isinstance(node, dict):
        for key, value in node.items():
            if key == "_text" and isinstance(value, str):
                yield from ((f"{name}^{word}", 1.0) for word in value.split())
            elif not key.startswith("_"):
                yield from leaves(value, f"{name}^{key}")
    elif isinstance(node, list):
        for place, item in enumerate(node):
            yield from leaves(item, name if isinstance(item, dict | str) else f"{name}^{place}")
    elif isinstance(node, str):
        yield f"{name}={node}", 1.0
    elif node is not None:
        yield name, as_number(node, "a feature is too large")
