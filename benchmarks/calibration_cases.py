"""The worlds, loggers and policies on which the intervals are checked."""

from dataclasses import dataclass, field
from typing import Any

from ope_datasets import Bernoulli, Drifting, Gaussian, Linear, Logistic, Revenue, World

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
    clean: bool = True  # no warning is due
    runs: int = 2048  # online, for the truth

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
TIME, SHUFFLE = {"order": "time"}, {"order": "shuffle"}

CASES = {
    "tied": Case(TIED, 6000),
    "tied, ten arms": Case(Bernoulli((0.3,) * 10), 15000),
    "tied, skewed logger": Case(TIED, 12000, "skewed"),
    "tied, adaptive logger": Case(TIED, 20000, "adaptive"),
    "tied, two policies": Case(TIED, 6000, policies=("fixed:action=0", "fixed:action=1")),
    "close": Case(CLOSE, 9000),
    "close, skewed logger": Case(CLOSE, 15000, "skewed"),
    "close, time order": Case(CLOSE, 9000, options=TIME),
    "distant": Case(DISTANT, 6000),
    "distant, short log": Case(DISTANT, 900),
    "distant, adaptive logger": Case(DISTANT, 20000, "adaptive"),
    "distant, adaptive logger, shuffled": Case(DISTANT, 20000, "adaptive", options=SHUFFLE),
    "distant, costs": Case(DISTANT, 6000, options={"cost": True}),
    "distant, delay and batches": Case(DISTANT, 6000, options={"delay": 50, "batch": 20}),
    "ten arms": Case(TEN, 20000),
    "ten arms, samplers": Case(TEN, 15000, policies=("thompson", "kl-ucb", "ucb-tuned")),
    "ten arms, actions come and go": Case(Bernoulli(TEN.means, availability=0.6), 15000),
    "tied, actions come and go": Case(Bernoulli((0.3,) * 4, availability=0.7), 6000),
    "0.5% clicks": Case(CLICKS, 60000),
    "0.5% clicks, skewed logger": Case(CLICKS, 100000, "skewed:ratio=4"),
    "0.5% clicks, short log": Case(CLICKS, 4500, clean=False),
    "gaussian": Case(Gaussian((0.4, 0.5, 0.55)), 6000),
    "skewed revenue": Case(Revenue(), 15000, clean=False),
    "skewed revenue, skewed logger": Case(Revenue(sigma=1.2), 30000, "skewed", clean=False),
    "logistic": Case(LOGISTIC, 8000, policies=CONTEXTUAL),
    "logistic, contextual logger": Case(LOGISTIC, 16000, "contextual", CONTEXTUAL),
    "logistic, contextual logger, wrong model": Case(
        LOGISTIC, 16000, "contextual", CONTEXTUAL, {"reward_model": "mean"}
    ),
    "logistic, adaptive logger": Case(LOGISTIC, 20000, "adaptive", CONTEXTUAL),
    "linear, contextual logger": Case(Linear(3, 5), 12000, "contextual", CONTEXTUAL),
    "abrupt drift": Case(Drifting(), 15000, policies=FORGETFUL, clean=False),
    "gradual drift": Case(Drifting(gradual=True), 15000, "skewed:ratio=3", FORGETFUL, clean=False),
    "repeated users": Case(USERS, 12000),
    "repeated users, skewed logger": Case(USERS, 18000, "skewed:ratio=4"),
    "lock-in": Case(Bernoulli((0.4, 0.5, 0.6)), 6000, policies=GREEDY),
    "lock-in, rare": Case(Bernoulli((0.6, 0.9)), 4000, policies=GREEDY),
    "lock-in, rare, long log": Case(Bernoulli((0.6, 0.9)), 60_000, policies=GREEDY),
    "lock-in, time order": Case(Bernoulli((0.4, 0.5, 0.6)), 9000, policies=GREEDY, options=TIME),
    "lock-in, 2 million rows": Case(
        Bernoulli((0.4, 0.5, 0.6)), 2_000_000, policies=GREEDY[:2], runs=1024
    ),
    "a lead of five errors, fixed": Case(
        Bernoulli((0.5, 0.5, 0.58)), 5600, policies=tuple(f"fixed:action={a}" for a in range(3))
    ),
    "a lead of five errors, learners": Case(DISTANT, 7500),
}
