"""Policies as text: `name` or `name:key=value,key=value`."""

import itertools
import math
import re
from contextlib import suppress
from dataclasses import MISSING
from typing import Any

from ope.errors import LimitError, PolicyError, listing, suggestion
from ope.limits import MAX_POLICIES
from ope.policies.base import REGISTRY, Policy, allowed_types, spell

_VALUE = r'"(?:[^"]|"")*"|[^,"|]*'
_PAIR = re.compile(rf"\s*([\w-]+)\s*=((?:\s*(?:{_VALUE})\s*\|)*\s*(?:{_VALUE}))\s*(?:,|$)")
_CHOICE = re.compile(rf"\s*({_VALUE})\s*\|")


def split(spec: str) -> tuple[str, dict[str, list[str]]]:
    """The name, and each key's values: several where they are joined by |."""
    name, _, rest = spec.strip().partition(":")
    values: dict[str, list[str]] = {}
    at = 0
    while at < len(rest):
        pair = _PAIR.match(rest, at)
        if pair is None or pair[1] in values:
            raise PolicyError(
                f"Cannot read the policy '{spec}' at '{rest[at:]}'. Write name:key=value,key=value"
                " with each key once, and put a value that holds a comma in double quotes."
            )
        values[pair[1]] = [_unquote(text) for text in _CHOICE.findall(pair[2] + "|")]
        at = pair.end()
    return name.strip().lower().replace("_", "-"), values


def _unquote(text: str) -> str:
    return text[1:-1].replace('""', '"') if text.startswith('"') else text.strip()


def expand(spec: str) -> list[str]:
    """One spec for each point of a grid such as `ucb:c=0.1|0.5|1`."""
    name, values = split(spec)
    points = list(itertools.islice(itertools.product(*values.values()), MAX_POLICIES + 1))
    if len(points) == 1:
        return [spec]
    if "label" in values:
        raise PolicyError(f"The points of '{spec}' are named by their parameters. Drop its label=.")
    if len(points) > MAX_POLICIES:
        raise LimitError(f"'{spec}' has over {MAX_POLICIES} points, the limit. Thin the grid.")
    return [
        f"{name}:"
        + ",".join(f"{key}={spell(text)}" for key, text in zip(values, point, strict=True))
        for point in points
    ]


def literal(text: str) -> Any:
    """The number, truth value or None that a text spells, or else the text."""
    words = {"true": True, "yes": True, "false": False, "no": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    try:
        number = float(text)
    except ValueError:
        return text
    with suppress(ValueError):
        return int(text) if math.isfinite(number) else number
    return number


def build(name: str, texts: dict[str, str], label: str) -> Policy:
    """A registered policy from its parameters as text."""
    if name not in REGISTRY:
        raise PolicyError(
            f"There is no policy '{name}'.{suggestion(name, REGISTRY)} `ope policies` lists them."
        )
    kind = REGISTRY[name]
    defaults, hints = kind.defaults(), allowed_types(kind)
    parameters: dict[str, Any] = {}
    for key, text in texts.items():
        if key not in defaults:
            raise PolicyError(
                f"{name} has no parameter '{key}'.{suggestion(key, defaults)} "
                f"It takes {listing([*defaults, 'label'])}."
            )
        kinds = hints[key]
        parameters[key] = text if str in kinds else literal(text)
        if bool in kinds and parameters[key] in (0, 1):
            parameters[key] = bool(parameters[key])
    for key, default in defaults.items():
        if default is MISSING and key not in parameters:
            raise PolicyError(f"{name} needs a value for {key}. Write {name}:{key}=...")
    return kind(label=label, **parameters)
