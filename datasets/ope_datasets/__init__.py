"""Worlds with known truth, the logs that they leave, and online runs in them."""

from ope.replay.online import Scene
from ope_datasets.base import World
from ope_datasets.catalogue import Catalogue
from ope_datasets.classification import Classification, Digits
from ope_datasets.contextual import Linear, Logistic
from ope_datasets.continuous import Pricing
from ope_datasets.drifting import Drifting
from ope_datasets.generation import generate, log_options, write_log
from ope_datasets.grouped import Grouped
from ope_datasets.loggers import (
    AdaptiveLogger,
    ContextualLogger,
    Logger,
    SkewedLogger,
    ThompsonLogger,
    UniformLogger,
)
from ope_datasets.rankings import Rankings
from ope_datasets.several import SeveralLoggers
from ope_datasets.simulation import Simulation, simulate
from ope_datasets.specs import LOGGERS, WORLDS
from ope_datasets.specs import as_logger as logger
from ope_datasets.specs import as_world as world
from ope_datasets.stationary import Bernoulli, Gaussian, HeavyTailed, Revenue

__all__ = [
    "LOGGERS",
    "WORLDS",
    "AdaptiveLogger",
    "Bernoulli",
    "Catalogue",
    "Classification",
    "ContextualLogger",
    "Digits",
    "Drifting",
    "Gaussian",
    "Grouped",
    "HeavyTailed",
    "Linear",
    "Logger",
    "Logistic",
    "Pricing",
    "Rankings",
    "Revenue",
    "Scene",
    "SeveralLoggers",
    "Simulation",
    "SkewedLogger",
    "ThompsonLogger",
    "UniformLogger",
    "World",
    "generate",
    "log_options",
    "logger",
    "simulate",
    "world",
    "write_log",
]
