"""Other tools' replay of the same log. Each function sets one up, and returns the call to time."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

Timed = Callable[[], Any]


def _rows(log: pl.DataFrame) -> tuple[list[int], list[tuple[dict[str, float], int, float]]]:
    contexts = log.select(r"^x\d+$").to_dicts()
    arms = sorted(log["action"].unique())
    return arms, list(zip(contexts, log["action"], log["reward"], strict=True))


def river(policy: str, log: pl.DataFrame) -> Timed:
    from river import bandit

    make = {
        "epsilon-greedy": partial(bandit.EpsilonGreedy, epsilon=0.1, seed=0),
        "ucb1": partial(bandit.UCB, delta=1, seed=0),
        "exp3": partial(bandit.Exp3, gamma=0.01, seed=0),
        "linucb": partial(bandit.LinUCBDisjoint, seed=0),
    }[policy]
    arms, rows = _rows(log)
    history = [(arms, *row) for row in rows]
    return lambda: bandit.evaluate_offline(make(), history)


def coba(policy: str, log: pl.DataFrame) -> Timed:
    import coba

    make = {
        "epsilon-greedy": partial(coba.BanditEpsilonLearner, 0.1),
        "ucb1": coba.BanditUCBLearner,
        "linucb": coba.LinUCBLearner,
    }[policy]
    arms, rows = _rows(log)
    codes = [tuple(int(arm == other) for other in arms) for arm in arms]
    shared = {"actions": codes, "probability": 1 / len(arms)}
    events = [
        {"context": list(context.values()), "action": codes[arm], "reward": reward, **shared}
        for context, arm, reward in rows
    ]

    class Logged:
        def read(self) -> list[dict[str, Any]]:
            return events

    return lambda: list(coba.RejectionCB(seed=0).evaluate(Logged(), make()))


def contextualbandits(policy: str, log: pl.DataFrame) -> Timed:
    from contextualbandits import evaluation, online
    from sklearn.dummy import DummyClassifier

    warnings.filterwarnings("ignore", module="contextualbandits|sklearn")
    arms = log["action"].n_unique()
    make = {
        "epsilon-greedy": partial(online.EpsilonGreedy, DummyClassifier(), arms, 0.1, njobs=1),
        "linucb": partial(online.LinUCB, arms),
    }[policy]
    arrays = [
        each.to_numpy().copy() for each in (log.select(r"^x\d+$"), log["action"], log["reward"])
    ]
    quick = {"partial_fit": policy == "linucb", "batch_size": 10}
    return lambda: evaluation.evaluateRejectionSampling(make(), *arrays, **quick)


def vowpalwabbit(policy: str, log: pl.DataFrame) -> Timed:
    import vowpalwabbit

    arms, rows = _rows(log)
    events = [
        [f"{f'0:{-reward}:{1 / len(arms)}' if each == arm else ''} | a{each}" for each in arms]
        for _, arm, reward in rows
    ]

    def run() -> None:
        workspace = vowpalwabbit.Workspace("--explore_eval --cb_explore_adf --epsilon 0.1 --quiet")
        for event in events:
            workspace.learn(event)
        workspace.finish()

    return run


# For each policy, the tools that have it, and how many rows each is timed on.
PEERS = {
    "epsilon-greedy": {
        river: 200_000,
        coba: 50_000,
        contextualbandits: 2_000,
        vowpalwabbit: 20_000,
    },
    "ucb1": {river: 200_000, coba: 50_000},
    "exp3": {river: 200_000},
    "linucb": {river: 4_000, coba: 4_000, contextualbandits: 20_000},
}
