"""Replay speed: against other tools, on two threads, and for every policy.

    pip install ".[bench]"
    python benchmarks/speed.py [peers] [threads] [policies] [reading] [fixed]

Run it on an idle machine. It exits 1 if a target is missed.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet

import ope
import ope_datasets
from ope.policies.base import REGISTRY, Learner
from peers import PEERS
from targets import run_sections

ROWS, REPLICATES = 1_000_000, 16


class Seconds(NamedTuple):
    cpu: float
    wall: float


def timed(*calls: Callable[[], Any], repeats: int = 5) -> list[Seconds]:
    """Each call's median, after a run that is not counted. The calls take turns."""
    samples = []
    for _ in range(1 + repeats):
        for call in calls:
            cpu, wall = time.process_time(), time.perf_counter()
            call()
            samples.append((time.process_time() - cpu, time.perf_counter() - wall))
    kept = [samples[len(calls) + index :: len(calls)] for index in range(len(calls))]
    return [Seconds(*map(statistics.median, zip(*each, strict=True))) for each in kept]


@cache
def frame() -> pl.DataFrame:
    """Ten actions, a uniform logger and 16 features."""
    log = ope_datasets.generate(ope_datasets.Logistic(10, 16), ROWS)
    return log.with_columns(pl.col("action").cast(pl.Int64))


replay = partial(ope.evaluate, horizon="exact")  # the job that the other tools do


def peers() -> Iterator[bool]:
    print(
        "| Policy | Other tools, rows per CPU second | ope, rows × replicates | Ratio | One run |"
    )
    print("|---|---|--:|--:|--:|")
    for policy, tools in PEERS.items():
        theirs = [tool(policy, frame().head(rows)) for tool, rows in tools.items()]
        ours, *others = timed(partial(replay, frame(), [policy], jobs=1), *theirs, repeats=3)
        (default,) = timed(partial(replay, frame(), [policy]), repeats=3)
        rates = {
            tool.__name__: n / each.cpu
            for (tool, n), each in zip(tools.items(), others, strict=True)
        }
        wall = min(ROWS / n * each.wall for n, each in zip(tools.values(), others, strict=True))
        rate = ROWS * REPLICATES / ours.cpu
        ratio = rate / max(rates.values())
        listed = ", ".join(f"{name} {each / 1e3:.3g}k" for name, each in rates.items())
        print(
            f"| `{policy}` | {listed} | {rate / 1e6:.3g}M | {ratio:.0f}× "
            f"| {wall / default.wall:.0f}× |"
        )
        yield ratio >= (400 if "ucb" in policy else 200)


def threads() -> Iterator[bool]:
    one, two = timed(*(partial(replay, frame(), jobs=jobs) for jobs in (1, 2)), repeats=3)
    print(
        f"The default policies take {one.wall:.2f} s on one thread and {two.wall:.2f} s on two: "
        f"{one.wall / two.wall:.2f}×."
    )
    yield one.wall / two.wall >= 1.7


def policies() -> Iterator[bool]:
    print("| Policy | Million rows × replicates per CPU second |\n|---|--:|")
    for name, kind in REGISTRY.items():
        if issubclass(kind, Learner):
            log = frame().head(ROWS // 5) if kind.contextual else frame()
            (seconds,) = timed(partial(replay, log, [name], jobs=1), repeats=1)
            print(f"| `{name}` | {len(log) * REPLICATES / seconds.cpu / 1e6:.2g} |", flush=True)
    yield from ()


def reading() -> Iterator[bool]:
    columns = ["action", "reward", "propensity"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.parquet")
        ope_datasets.write_log(ope_datasets.Logistic(10, 2), 10 * ROWS, path, "contextual")
        ours, arrow, polars = timed(
            partial(ope.evaluate, path, ["uniform"], estimators=["ips", "snips"], jobs=1),
            partial(pyarrow.parquet.read_table, path, columns=columns),
            partial(pl.read_parquet, path, columns=columns),
        )
    print(
        f"IPS and SNIPS on 10 million rows take {ours.cpu:.2f} CPU s: {ours.cpu / arrow.cpu:.1f}× "
        f"pyarrow's read of the three columns, and {ours.cpu / polars.cpu:.1f}× polars'."
    )
    yield ours.cpu <= 3 * arrow.cpu


def fixed() -> Iterator[bool]:
    choices = np.random.default_rng(0).integers(10, size=(250, 10_000))
    log = frame().head(10_000).with_columns(**{f"to{i}": each for i, each in enumerate(choices)})
    policies = [f"column:action=to{i}" for i in range(250)]
    call = partial(ope.evaluate, log, features="x*", jobs=1)
    few, many = (x.cpu for x in timed(partial(call, policies[:25]), partial(call, policies)))
    print(f"25 fixed policies take {few:.2f} CPU s, and 250 take {many:.2f}: {many / few:.1f}×.")
    yield many <= 12 * few


if __name__ == "__main__":
    sys.exit(run_sections(peers, threads, policies, reading, fixed))
