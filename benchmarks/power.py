"""Whether fresh logs of the size that `ope plan` gives reach its stated power.

Each case is planned from several pilots. Fresh logs then come from a world with exactly the planned
lift, and count if `ope evaluate` finds the candidate's paired interval wholly on the right side.
"""

import argparse
import sys
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

import ope

PILOTS, PILOT_ROWS, TOLERANCE = 5, 100_000, 0.05
SKEWED = ((0.8, 0.15, 0.05),)
TASTES = ((0.9, 0.05, 0.05), (0.1, 0.8, 0.1))
BY_CONTEXT = ((0.1, 0.13, 0.08), (0.4, 0.4, 0.47))


@dataclass(frozen=True)
class Case:
    name: str
    means: tuple  # contexts × actions; the contexts are equally likely
    logger: tuple
    candidate: tuple = (1,)  # its action in each context
    against: tuple | None = (0,)
    explore: float = 0.0
    reward: str = "click"  # or normal, or sale
    pilot_means: tuple | None = None  # where the pilot does not yet show the lift
    power: float = 0.8
    confidence: float = 0.95
    design: str = ""  # features, unit, cluster, weight or cost

    def chances(self, explore):
        logger = np.broadcast_to(self.logger, np.shape(self.means))
        return (1 - explore) * logger + explore / logger.shape[1]

    def plays(self, actions):
        return np.broadcast_to(actions, len(self.means))

    @property
    def sign(self):
        return -1 if self.design == "cost" else 1

    @property
    def lift(self):
        means, contexts = np.array(self.means), np.arange(len(self.means))
        reference = (means * self.chances(self.explore)).sum(axis=1)
        if self.against:
            reference = means[contexts, self.plays(self.against)]
        return self.sign * (means[contexts, self.plays(self.candidate)] - reference).mean()

    def draw(self, rows, rng, explore):
        unit = np.arange(rows) // (8 if self.design in ("unit", "cluster") else 1)
        context = rng.integers(len(self.means), size=rows)[unit]
        chances = self.chances(explore)[context]
        luck = rng.random(rows)[unit if self.design == "cluster" else np.arange(rows)]
        action = (luck[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        mean = np.array(self.means)[context, action]
        if self.reward == "normal":
            reward = mean + rng.normal(size=rows) + rng.normal(size=rows)[unit] * (action + 1) / 2
        else:
            reward = (rng.random(rows) < mean).astype(float)
            reward *= rng.lognormal(-0.32, 0.8, rows) if self.reward == "sale" else 1
        log = {"action": action, "reward": reward, "propensity": chances[np.arange(rows), action]}
        log |= {"x": context, "user": unit, "new": self.plays(self.candidate)[context]}
        return pl.DataFrame(log | {"old": self.plays(self.against or (0,))[context]})

    def log(self, rows, rng, explore):
        if self.design != "weight":
            return self.draw(rows, rng, explore)
        # One row in five of those with no click is kept.
        log = self.draw(6 * rows, rng, explore).with_columns(w=5 - 4 * pl.col("reward"))
        return log.filter(rng.random(len(log)) * log["w"].to_numpy() < 1).head(rows)

    @property
    def options(self):
        policies = ["column:action=new,label=new", "column:action=old,label=old"]
        return {
            "policies": policies[: 2 if self.against else 1],
            "features": "x" if self.design == "features" else "none",
            "unit": "user" if self.design in ("unit", "cluster") else None,
            "weight": "w" if self.design == "weight" else None,
            "cost": self.design == "cost",
            "confidence": self.confidence,
            "jobs": 1,
        }

    def planned(self, rng):
        pilot = replace(self, means=self.pilot_means or self.means).log(PILOT_ROWS, rng, 0.0)
        wanted = {"lift": self.lift, "power": self.power, "explore": self.explore or None}
        plan = ope.plan(pilot, against=self.against and "old", **wanted, **self.options)
        return plan.plans["rows"][-1]

    def detects(self, rows, rng):
        log = self.log(rows, rng, self.explore)
        report = ope.evaluate(log, estimators="dr", benchmark="logged", **self.options).to_dict()
        found = report["comparisons" if self.against else "lifts"][0]
        return min(self.sign * found["low"], self.sign * found["high"]) > 0


EVEN, CLICKS, NORMAL = ((0.5, 0.5),), ((0.2, 0.25, 0.1),), ((3.0, 3.2, 1.0),)
CASES = [
    Case("two even arms", ((0.1, 0.13),), EVEN),
    Case("skewed logger, against logged", CLICKS, SKEWED, against=None),
    Case("the same, exploring 20%", CLICKS, SKEWED, against=None, explore=0.2),
    Case("tastes, exploring 5%", BY_CONTEXT, TASTES, (1, 2), (0, 1), 0.05),
    Case("features, 90% power at 90%", ((0.0, 0.2, 0.0), (5.0, 5.0, 5.2)), TASTES, (1, 2), (0, 1),
         reward="normal", design="features", power=0.9, confidence=0.9),
    Case("rare clicks, no lift in the pilot", ((0.02, 0.035),), ((0.8, 0.2),),
         pilot_means=((0.02, 0.02),)),
    Case("rare costs", ((0.05, 0.033),), ((0.9, 0.1),), design="cost"),
    Case("sales with a long tail", ((0.1, 0.14),), EVEN, reward="sale"),
    Case("users, exploring 20%", NORMAL, SKEWED, explore=0.2, reward="normal", design="unit"),
    Case("assigned by user, exploring 20%", ((3.0, 3.3, 1.0),), SKEWED, explore=0.2,
         reward="normal", design="cluster"),
    Case("rows without clicks sampled", ((0.04, 0.052),), EVEN, design="weight"),
    Case("never logged, exploring 20%", ((0.2, 0.2, 0.27),), ((0.5, 0.5, 0.0),), (2,), explore=0.2),
    Case("half without support, exploring 20%", ((0.2, 0.27), (0.2, 0.27)),
         ((1.0, 0.0), (0.5, 0.5)), explore=0.2),
]  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of a case's name")
    given, missed = parser.parse_args(), False
    print("| Case | Rows | Stated | Reached |\n|---|--:|--:|--:|")
    for index, case in enumerate(CASES):
        if given.only in case.name:
            rng = np.random.default_rng([given.seed, index])
            sizes = [case.planned(rng) for _ in range(PILOTS)]
            power = np.mean([case.detects(sizes[x % PILOTS], rng) for x in range(given.logs)])
            missed |= abs(power - case.power) > TOLERANCE
            cells = case.name, f"{np.median(sizes):,.0f}", f"{case.power:.0%}", f"{power:.1%}"
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
