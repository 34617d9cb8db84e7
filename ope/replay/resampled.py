"""Past exact replay: a learner meets the rows of half of the log again and again."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ope.data import Batch
from ope.numerics.arrays import Codes, Counts, Floats
from ope.replay.environment import Environment, Pools, no_environment, pools_of

# A row is accepted about one time in K, so this many times K rejections in turn mean that the log
# lacks what the learner wants.
PATIENCE = 20


@dataclass(frozen=True)
class Half:
    """The rows that a learner may learn from."""

    sample: Batch  # of the log, in time order if that matters
    rows: Codes  # this half's, none of weight 0
    span: int  # rows of the sample in a stretch of time
    window: Counts  # of each stretch
    actions: int

    @property
    def windows(self) -> int:
        return int(self.window[-1]) + 1

    def sampling(self, rows: Codes) -> Floats:
        return np.ones(len(rows)) if self.sample.weight is None else self.sample.weight[rows]

    def balancing(self, rows: Codes) -> Floats:
        """Weights that undo the logger's taste in contexts and actions."""
        return self.sampling(rows) / np.nan_to_num(self.sample.propensity[rows], nan=1.0)

    def window_of(self, rows: Codes) -> Counts:
        return self.window[rows // self.span]

    def contexts(self, rows: Codes, rng: Generator) -> Pools:
        """Each step meets a context from its own stretch of the log."""
        shape = len(self.window), 1
        return pools_of(rows, self.sampling(rows), rows // self.span, 0, shape, rng)

    def outcomes(self, rows: Codes, rng: Generator) -> Pools:
        shape, action = (self.windows, self.actions), self.sample.action[rows]
        return pools_of(rows, self.balancing(rows), self.window_of(rows), action, shape, rng)

    def environment(self, contexts: Pools, outcomes: Pools) -> Environment:
        return no_environment()._replace(
            span=self.span,
            window=self.window,
            contexts=contexts,
            outcomes=outcomes,
            rewards=self.sample.reward[outcomes.rows],
        )


def by_action(half: Half, rng: Generator) -> Environment:
    """For a context-free learner: it picks an action, and gets the reward of a row with that."""
    return half.environment(half.contexts(half.rows, rng), half.outcomes(half.rows, rng))


def by_rejection(half: Half, rng: Generator) -> Environment:
    """For a contextual one: a row is drawn in proportion to 1/p, and accepted with chance π."""
    rows, shape = half.rows, (half.windows, 1)
    pools = pools_of(rows, half.balancing(rows), half.window_of(rows), 0, shape, rng)
    contexts = Pools(pools.rows, pools.start[half.window], pools.size[half.window])
    environment = half.environment(contexts, half.outcomes(rows, rng))
    return environment._replace(patience=PATIENCE * half.actions)
