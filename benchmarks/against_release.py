"""Speed beside the release of commit 445ea1f, taking turns with it in this environment.

    git worktree add ../released 445ea1f
    OPE_RELEASED=../released python benchmarks/against_release.py [start] [replay] [wide] [python]

Run it on an idle machine. It exits 1 if a target is missed.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import ope_datasets
from targets import run_sections

ROWS, ACTIONS = 10_000, 10
SLOWEST = "gp-ucb", "linucb-hybrid"
HERE = Path(__file__).resolve().parents[1]

# Prints the CPU seconds of a second run. The learner is light, so that the loop's cost shows.
LEARNER = """
import sys, time
import numpy as np, polars as pl, ope

class Greedy:
    contextual = sys.argv[2] == "True"

    def start(self, setup):
        self.plays, self.means = np.zeros((2, setup.n_actions))

    def probabilities(self, decision, rng):
        chances = np.full(len(self.means), 0.1 / len(self.means))
        chances[self.means.argmax()] += 0.9
        return chances

    def update(self, feedback):
        action = feedback.action
        self.plays[action] += 1
        self.means[action] += (feedback.reward - self.means[action]) / self.plays[action]

log = pl.read_parquet(sys.argv[1])
exact = {"horizon": "exact"} if hasattr(ope, "learn") else {}  # the released default
ope.evaluate(log.head(1000), [Greedy], jobs=1, **exact)
begun = time.process_time()
ope.evaluate(log, [Greedy], jobs=1, **exact)
print(time.process_time() - begun)
"""

# The same of a built-in learner. Each replays exactly, as the release did by default.
BUILT_IN = """
import sys, time
import polars as pl, ope

log, policies = pl.read_parquet(sys.argv[1]), sys.argv[2:]
exact = {"horizon": "exact"} if hasattr(ope, "learn") else {}
ope.evaluate(log.head(100_000), policies, jobs=1, **exact)
begun = time.process_time()
ope.evaluate(log, policies, jobs=1, **exact)
print(time.process_time() - begun)
"""


def frame(rows: int = ROWS) -> pl.DataFrame:
    """A uniform logger and 16 features."""
    log = ope_datasets.generate(ope_datasets.Logistic(ACTIONS, 16), rows)
    return log.with_columns(pl.col("action").cast(pl.Int64))


def in_turns(*measures: Callable[[], Any], repeats: int) -> list[Any]:
    """The medians of what each returns, after a run that is not counted."""
    samples = [[measure() for measure in measures] for _ in range(1 + repeats)]
    return list(np.median(samples[1:], axis=0))


def released() -> Path:
    if "OPE_RELEASED" not in os.environ:
        sys.exit("Set OPE_RELEASED to a checkout of 445ea1f.")
    return Path(os.environ["OPE_RELEASED"]).resolve()


def run(checkout: Path, *words: Any) -> str:
    """Python on a checkout's code, with bytecode kept as it is for users."""
    paths = os.pathsep.join(str(checkout / part) for part in ("", "cli", "datasets"))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": ""}
    line = [sys.executable, "-P", *words]
    return subprocess.run(line, env=environment, check=True, capture_output=True, text=True).stdout


def command(checkout: Path, *words: Any) -> tuple[float, float]:
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    run(checkout, "-m", "ope_cli", "evaluate", *words)
    spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return spent, time.perf_counter() - wall


def in_process(script: str, *words: Any) -> Any:
    """The seconds that it prints under the release, and now."""

    def seconds(checkout: Path) -> float:
        return float(run(checkout, "-c", script, *words))

    return np.array(in_turns(partial(seconds, released()), partial(seconds, HERE), repeats=3))


def start() -> Iterator[bool]:
    with tempfile.TemporaryDirectory() as folder:
        frame().write_parquet(path := Path(folder, "log.parquet"))
        cases = (), ("-p", "uniform", "-e", "snips"), ("--horizon", "exact")
        old, *times = in_turns(
            partial(command, released(), path),
            *(partial(command, HERE, path, *flags) for flags in cases),
            repeats=7,
        )
    print(f"The released default, an exact replay, takes {old[0]:.2f} CPU s and {old[1]:.2f} s.\n")
    print("| Flags | CPU s | Wall s | Of the released default |\n|---|--:|--:|--:|")
    for flags, new in zip(cases, times, strict=True):
        cpu, wall = new / old
        name = " ".join(flags) or "none"
        print(f"| {name} | {new[0]:.2f} | {new[1]:.2f} | {cpu:.2f}× CPU, {wall:.2f}× wall |")
    yield times[0][0] / old[0] <= 3 / 3.9
    yield times[1][0] / old[0] <= 1.5 / 3.9


def replay() -> Iterator[bool]:
    print("| Policy | Released, million rows × replicates per CPU s | Now | Ratio |")
    print("|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for policy in ("epsilon-greedy", "exp3", "ucb1", "linucb", *SLOWEST):
            rows = 200_000 if policy in SLOWEST else 1_000_000
            frame(rows).write_parquet(path := Path(folder, "log.parquet"))
            old, new = rows * 16 / 1e6 / in_process(BUILT_IN, path, policy)
            print(f"| `{policy}` | {old:.3g} | {new:.3g} | {new / old:.2f}× |", flush=True)
            yield policy not in SLOWEST or new / old >= 0.6 / 0.21


def wide() -> Iterator[bool]:
    """The default policies on a million rows, with 1,000 actions and 4 features."""
    world, exact = "logistic:actions=1000,features=4", ("--horizon", "exact")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (20_000, 1_000_000):  # the first compiles
            path = Path(folder, f"{rows}.parquet")
            run(HERE, "-m", "ope_cli", "generate", world, "-n", str(rows), "--timed", "-o", path)
            old = command(released(), path, "--features", "x*")
            new = command(HERE, path, "--features", "x*", *exact)
    print("| | CPU s | Wall s |\n|---|--:|--:|")
    for name, (cpu, wall) in (("Released", old), ("Now", new)):
        print(f"| {name} | {cpu:.0f} | {wall:.0f} |")
    yield new[0] / old[0] <= 100 / 489


def python() -> Iterator[bool]:
    print("| Learner in plain Python | Released, CPU s | Now | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        frame().write_parquet(path := Path(folder, "log.parquet"))
        for contextual in (False, True):
            old, new = in_process(LEARNER, path, str(contextual))
            print(f"| `contextual = {contextual}` | {old:.2f} | {new:.2f} | {new / old:.2f}× |")
            yield new <= old / 4


if __name__ == "__main__":
    sys.exit(run_sections(start, replay, wide, python))
