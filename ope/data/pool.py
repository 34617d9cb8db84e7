"""How the rows of several loggers are combined."""

from dataclasses import dataclass

from ope.numerics.arrays import Counts, Floats

MIXTURE, INVERSE_VARIANCE, PLAIN = "mixture", "inverse-variance", "plain"


@dataclass(frozen=True)
class Pool:
    """The arrays are by logger."""

    method: str
    rows: Counts
    shares: Floats  # of the rows, by their sampling weight
    logged_values: Floats
    interleaved: bool  # whether each stretch of the log has the loggers in those shares
