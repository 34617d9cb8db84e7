"""What each action costs, as it is typed: a=0.1,b=0.25."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from ope.limits import MAX_REWARD
from ope.settings import kinds

_PAIR = re.compile(r"""\s*("(?:[^"]|"")*"|'[^']*'|[^,]*?)\s*=\s*([^,=]*),""")


def read_costs(text: str) -> dict[str, float]:
    """A label that holds a comma is put in double quotes."""
    costs: dict[str, float] = {}
    at, text = 0, text.rstrip(", ") + ","
    while at < len(text):
        if (pair := _PAIR.match(text, at)) is None:
            raise ValueError
        (label,), cost = kinds.split_names(pair[1]), kinds.number(pair[2])
        if not label or label in costs or not 0 <= cost <= MAX_REWARD:
            raise ValueError
        costs[label], at = cost, pair.end()
    return costs


def _spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        labels = (str(kinds.label(label)).replace('"', '""') for label in value)
        value = [f'"{x}"={kinds.number(y)!r}' for x, y in zip(labels, value.values(), strict=True)]
    read_costs(text := ",".join(map(str, kinds.several(value))))
    return text


_COSTS = "like 'a=0.1,b=0.25', with each action once and no cost below 0"
Costs = Annotated[str, Meta(description=_COSTS), _spelled]
