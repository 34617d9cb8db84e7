"""Intervals for fixed policies on logs that Thompson sampling collected.

    python benchmarks/adaptive.py [--seed 0] [--worlds 100] [--logs 25]

Prints the tables of docs/reference/calibration.md, and exits 1 if the target is missed.
"""

import argparse
import sys
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import ope
import ope_datasets

ESTIMATORS = ["adaptive-dr", "dr", "snips"]
POLICIES = ["abandoned arm", "best arm", "uniform"]
LEAST_COVERAGE = 0.93  # of adaptive-dr, for the abandoned arm


def draw_world(rng: np.random.Generator) -> tuple[Any, dict[str, Any]]:
    """A world, and how it is logged."""
    actions = round(np.exp(rng.uniform(np.log(2), np.log(20))))
    means = rng.uniform(0.03, 0.3) * (1 + rng.uniform(0.2, 2) * rng.random(actions))
    ties = str(rng.choice(["none", "best two", "all"], p=[0.6, 0.2, 0.2]))
    means[np.argsort(-means)[: {"none": 1, "best two": 2, "all": actions}[ties]]] = means.max()
    rewards = str(rng.choice(["binary", "skewed"]))
    world: Any = ope_datasets.Bernoulli(means)
    if rewards == "skewed":
        world = ope_datasets.Revenue(means, conversion=rng.uniform(0.1, 0.5))
    floor, rows = rng.choice([1e-6, 0.001, 0.01, 0.1]), rng.choice([2000, 10_000, 40_000])
    return world, {"ties": ties, "rewards": rewards, "floor": float(floor), "rows": int(rows)}


def measure(index: int, logs: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    world, about = draw_world(rng)
    means, logger = np.array(world.means), ope_datasets.ThompsonLogger(about["floor"])
    worst, *_, best = np.argsort(means, kind="stable")
    specs = [f"fixed:action={world.actions[each]}" for each in (worst, best)] + ["uniform"]
    truths = means[worst], means[best], means.mean()
    known = dict(zip(specs, zip(POLICIES, truths, strict=True), strict=True))
    found = []
    for seed in rng.integers(2**31, size=logs).tolist():
        log = ope_datasets.generate(world, about["rows"], logger, seed)
        options = {"estimators": ESTIMATORS, "benchmark": "logged", "seed": seed, "jobs": 1}
        for row in ope.evaluate(log, specs, **options).to_dict()["results"]:
            policy, truth = known[row["policy"]]
            ends = {name: row[name] for name in ("estimator", "value", "value_low", "value_high")}
            found.append({"world": index, "policy": policy, "truth": truth, **about, **ends})
    return found


def by_world(intervals: pl.DataFrame) -> pl.DataFrame:
    """A log with no interval counts as a miss. Errors are in shares of the true value."""
    truth, low, high = pl.col("truth"), pl.col("value_low"), pl.col("value_high")
    error = (pl.col("value") - truth).pow(2).mean().sqrt()
    return intervals.group_by(
        "world", "ties", "rewards", "floor", "rows", "policy", "estimator"
    ).agg(
        coverage=truth.is_between(low, high).fill_null(False).mean(),
        error=error / truth.first(),
        width=(high - low).mean() / (3.92 * error),
    )


def table_row(name: str, cells: pl.DataFrame) -> str:
    """Coverage is the mean over the worlds; the error and the width are geometric means."""
    figures = [name, str(cells["world"].n_unique())]
    own = [cells.filter(estimator=estimator) for estimator in ESTIMATORS]
    figures += [f"{each['coverage'].to_numpy().mean():.1%}" for each in own]
    for column, form in (("error", ".1%"), ("width", ".2f")):
        figures += [format(np.exp(np.log(each[column].to_numpy()).mean()), form) for each in own]
    return f"| {' | '.join(figures)} |"


def header(first: str) -> str:
    names = " | ".join(f"`{name}`" for name in ESTIMATORS)
    titles = f"| {first} | Worlds | Coverage: {names} | Error: {names} | Width: {names} |"
    return f"{titles}\n|---|" + "--:|" * 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worlds", type=int, default=100)
    parser.add_argument("--logs", type=int, default=25, help="of each world")
    args = parser.parse_args()
    with threadpool_limits(1):
        rngs = (np.random.default_rng([args.seed, index]) for index in range(args.worlds))
        found = [row for i, rng in enumerate(rngs) for row in measure(i, args.logs, rng)]
    cells = by_world(pl.DataFrame(found))
    print(header("Policy"))
    for policy in POLICIES:
        print(table_row(policy, cells.filter(policy=policy)))
    abandoned = cells.filter(policy=POLICIES[0])
    print(f"\n{header('The abandoned arm')}")
    for column in ("floor", "rows", "rewards", "ties"):
        for value in abandoned[column].unique().sort():
            print(table_row(f"{column}: {value}", abandoned.filter(pl.col(column) == value)))
    coverage = abandoned.filter(estimator=ESTIMATORS[0])["coverage"].to_numpy().mean()
    return 0 if coverage >= LEAST_COVERAGE else 1


if __name__ == "__main__":
    sys.exit(main())
