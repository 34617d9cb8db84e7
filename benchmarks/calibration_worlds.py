"""Worlds and loggers drawn at random from a seed, so that none is picked by hand."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from calibration_cases import CONTEXTUAL, CORE, FORGETFUL, Case
from ope_datasets import Bernoulli, Drifting, Linear, Logistic, Revenue, World

SAMPLING = (*CORE, "thompson")


def _rates(actions: int, rng: Generator) -> tuple[float, ...]:
    """Around a rate of 5% to 60%, from nearly tied to far apart."""
    middle, spread = np.exp(rng.uniform(np.log([0.05, 0.05]), np.log([0.6, 0.6])))
    return tuple(middle * (1 + spread * rng.uniform(-1, 1, actions)))


def _context(actions: int, rng: Generator) -> World:
    shape = actions, int(rng.integers(1, 6)), int(rng.integers(2**31))
    return Logistic(*shape, rate=rng.uniform(0.1, 0.5)) if rng.random() < 0.7 else Linear(*shape)


def _drift(actions: int, rng: Generator) -> World:
    phases = rng.uniform(0.1, 0.7, (rng.integers(2, 5), actions))
    return Drifting(phases.tolist(), gradual=bool(rng.random() < 0.5))


def _skewed(actions: int, rng: Generator) -> World:
    return Revenue(_rates(actions, rng), rng.uniform(0.1, 0.5), rng.uniform(0.4, 1.1))


KINDS: dict[str, tuple[Callable[[int, Generator], World], tuple[str, ...]]] = {
    "binary": (lambda actions, rng: Bernoulli(_rates(actions, rng)), SAMPLING),
    "tied": (lambda actions, rng: Bernoulli(_rates(1, rng) * actions), SAMPLING),
    "skewed": (_skewed, CORE),
    "context": (_context, CONTEXTUAL),
    "drift": (_drift, FORGETFUL),
}
# Each logger's spec, and the range of the share that it spreads evenly.
LOGGERS = {
    "uniform": ("uniform", (1.0, 1.0)),
    "ε-greedy": ("adaptive:epsilon={}", (0.1, 0.4)),
    "Thompson": ("thompson:floor={}", (0.02, 0.2)),
}


def draw_cases(seed: int, worlds: int) -> dict[str, list[Case]]:
    """This many worlds of 2 to 20 actions and 4,000 to 16,000 rows, for each kind and logger."""
    cases: dict[str, list[Case]] = {}
    for index in range(worlds):
        rng = np.random.default_rng([seed, index])
        for kind, (draw_world, policies) in KINDS.items():
            for name, (logger, shares) in LOGGERS.items():
                actions, rows = np.exp(rng.uniform(np.log([2, 4000]), np.log([21, 16_000])))
                world, even = draw_world(int(actions), rng), round(rng.uniform(*shares), 3)
                exact = max(int(int(rows) * even / int(actions)), 1)
                case = Case(world, int(rows), logger.format(even), policies, runs=400, exact=exact)
                cases.setdefault(f"{kind}, {name} logger", []).append(case)
    return cases
