"""Hand-picked hard cases, with what the random worlds lack: delays, units, lock-in and more."""

from dataclasses import dataclass, field
from typing import Any

from ope_datasets import Bernoulli, Gaussian, Logistic, World

CORE = ("ucb1", "epsilon-greedy", "exp3", "uniform")
CONTEXTUAL = ("linucb", *CORE)
GREEDY = ("epsilon-greedy:epsilon=0", "epsilon-greedy:epsilon=0.02", "ucb1")
FORGETFUL = ("sw-ucb", "d-ucb", "ucb1", "epsilon-greedy")


@dataclass(frozen=True)
class Case:
    world: World
    rows: int
    logger: str = "uniform"
    policies: tuple[str, ...] = CORE
    options: dict[str, Any] = field(default_factory=dict)
    runs: int = 1024  # online, for the truth
    exact: int | None = None  # steps that every log can replay; else told from the first log

    @property
    def deployment(self) -> dict[str, Any]:
        return {key: self.options[key] for key in ("delay", "batch", "cost") if key in self.options}


TIED = Bernoulli((0.3, 0.3, 0.3))
CLOSE = Bernoulli((0.48, 0.5, 0.52))
DISTANT = Bernoulli((0.2, 0.5, 0.8))
TEN = Bernoulli((0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55))
CLICKS = Bernoulli((0.004, 0.005, 0.006))
LOGISTIC = Logistic(4, 3)
USERS = Bernoulli((0.3, 0.4, 0.5), users=1500)
TIME = {"order": "time"}

CASES = {
    "tied, two policies": Case(TIED, 6000, policies=("fixed:action=0", "fixed:action=1")),
    "close, skewed logger": Case(CLOSE, 15000, "skewed"),
    "close, time order": Case(CLOSE, 9000, options=TIME),
    "short log": Case(DISTANT, 900),
    "costs": Case(DISTANT, 6000, options={"cost": True}),
    "delay and batches": Case(DISTANT, 6000, options={"delay": 50, "batch": 20}),
    "actions come and go": Case(Bernoulli(TEN.means, availability=0.6), 15000),
    "0.5% clicks": Case(CLICKS, 30000),
    "gaussian": Case(Gaussian((0.4, 0.5, 0.55)), 6000),
    "contextual logger, wrong model": Case(
        LOGISTIC, 8000, "contextual", CONTEXTUAL, {"reward_model": "mean"}
    ),
    "repeated users": Case(USERS, 12000),
    "lock-in": Case(Bernoulli((0.4, 0.5, 0.6)), 6000, policies=GREEDY),
    "lock-in, rare": Case(Bernoulli((0.6, 0.9)), 4000, policies=GREEDY),
    "lock-in, time order": Case(Bernoulli((0.4, 0.5, 0.6)), 9000, policies=GREEDY, options=TIME),
}
