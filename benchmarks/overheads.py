"""Time that is not spent replaying: start-up, pairs of policies, and calls into Python.

    git worktree add ../released 445ea1f
    OPE_RELEASED=../released python benchmarks/overheads.py [start] [fixed] [python]

`start` and `python` take turns with that checkout, in this environment. It exits 1 if a target
is missed.
"""

import os
import resource
import statistics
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

import ope
import ope_datasets
from targets import run_sections

ROWS, ACTIONS = 10_000, 10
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
exact = {"horizon": "exact"} if sys.argv[3] == "now" else {}  # the released default
ope.evaluate(log.head(1000), [Greedy], jobs=1, **exact)
begun = time.process_time()
ope.evaluate(log, [Greedy], jobs=1, **exact)
print(time.process_time() - begun)
"""


def frame() -> pl.DataFrame:
    """A uniform logger and 16 features."""
    log = ope_datasets.generate(ope_datasets.Logistic(ACTIONS, 16), ROWS)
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


def start() -> Iterator[bool]:
    def command(checkout: Path, *words: Any) -> tuple[float, float]:
        cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        run(checkout, "-m", "ope_cli", "evaluate", *words)
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
        return spent, time.perf_counter() - wall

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


def fixed() -> Iterator[bool]:
    choices = np.random.default_rng(0).integers(ACTIONS, size=(250, ROWS))
    log = frame().with_columns(**{f"choice{i}": each for i, each in enumerate(choices)})

    def seconds(count: int) -> float:
        policies, begun = [f"column:action=choice{i}" for i in range(count)], time.process_time()
        ope.evaluate(log, policies, features="x*", jobs=1)
        return time.process_time() - begun

    few, many = in_turns(partial(seconds, 25), partial(seconds, 250), repeats=3)
    print(f"25 fixed policies take {few:.2f} CPU s, and 250 take {many:.2f}: {many / few:.1f}×.")
    yield many <= 12 * few


def python() -> Iterator[bool]:
    print("| Learner in plain Python | Released, CPU s | Now | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        frame().write_parquet(path := Path(folder, "log.parquet"))
        for contextual in (False, True):
            words = "-c", LEARNER, path, str(contextual)
            turns = (released(), *words, "released"), (HERE, *words, "now")
            samples = [[float(run(*each)) for each in turns] for _ in range(3)]
            old, new = map(statistics.median, zip(*samples, strict=True))
            print(f"| `contextual = {contextual}` | {old:.2f} | {new:.2f} | {new / old:.2f}× |")
            yield new <= old / 4


if __name__ == "__main__":
    sys.exit(run_sections(start, fixed, python))
