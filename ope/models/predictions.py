"""What any model of the reward says of a batch."""

from typing import NamedTuple

from ope.numerics.arrays import Codes, Floats


class Predictions(NamedTuple):
    """Row i expects table[row[i], action]."""

    table: Floats
    row: Codes
