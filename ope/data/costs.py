"""The cost of each of a log's actions."""

import numpy as np
import polars as pl

from ope.data.labels import look_up
from ope.errors import SettingError, listing, suggestion
from ope.numerics.arrays import Floats
from ope.settings.costs import read_costs


def costs_of(text: str, actions: tuple[str, ...]) -> Floats:
    """An action that is not named is free."""
    costs, named = np.zeros(len(actions)), set()
    for label, cost in read_costs(text).items():
        alike = [at for at, x in enumerate(actions) if x.casefold() == label.strip().casefold()]
        code = int(look_up(pl.Series([label]), actions)[0])
        code = alike[0] if code < 0 and len(alike) == 1 else code
        if code < 0:
            raise SettingError(
                f"--action-cost names '{label}', and the log has no such action."
                f"{suggestion(label, actions)} Its actions are {listing(actions)}."
            )
        if code in named:
            raise SettingError(f"--action-cost names '{actions[code]}' twice. Give it one cost.")
        costs[code] = cost
        named.add(code)
    return costs
