"""What columns cost, and what it costs to refuse input past the limits.

    python benchmarks/width.py [columns] [limits]

It exits 1 if a target is missed.
"""

import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import polars as pl

from ope_cli.main import main
from targets import run_sections

ROWS = 1_000
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""


def wide_log(width: int, rows: int = ROWS) -> pl.DataFrame:
    """Counts and measurements in turn."""
    rng = np.random.default_rng(0)
    own = {"action": rng.integers(0, 4, rows), "reward": rng.integers(0, 2, rows)}
    for index in range(width):
        own[f"x{index}"] = rng.normal(size=rows).round(3) if index % 2 else rng.integers(0, 9, rows)
    return pl.DataFrame(own).with_columns(propensity=0.25)


def cpu_seconds(command: str, path: Path) -> float:
    """In this process, as starting one would hide the growth."""
    start = time.process_time()
    with redirect_stdout(StringIO()):
        assert main([*command.split(), str(path)]) == 0
    return time.process_time() - start


def columns() -> Iterator[bool]:
    print("| Command | Columns | CPU s | Ten times as many | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for command, width in [
            ("inspect", 199),
            ("evaluate -p uniform -e ips", 199),
            ("inspect --features x1", 999),
        ]:
            narrow, wide = Path(folder, "narrow.csv"), Path(folder, "wide.csv")
            wide_log(width).write_csv(narrow)
            wide_log(10 * width).write_csv(wide)
            _, few, many = (cpu_seconds(command, path) for path in (narrow, narrow, wide))
            print(f"| `{command}` | {width} | {few:.2f} | {many:.1f} | {many / few:.1f} |")
            yield many < 13 * few


def long_line(start: str, piece: str, path: Path) -> None:
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(start.encode())
        for _ in range(256):
            file.write(piece.encode() * (2**20 // len(piece.encode())))


def limits() -> Iterator[bool]:
    lines = {
        "csv": ("action,reward\n", "1,"),
        "jsonl": ('{"action": 1, "reward": 0, "note": "', "é"),
        "vw": ("1:0:0.5 |", " a:1"),
    }
    writers: dict[str, Callable[[Path], object]] = {
        f"line.{suffix}{packed}": partial(long_line, *line)
        for suffix, line in lines.items()
        for packed in ("", ".gz")
    }
    wide = wide_log(20_000, 100)
    writers["wide.csv"], writers["wide.parquet"] = wide.write_csv, wide.write_parquet
    writers["wide.jsonl"] = wide.write_ndjson
    writers["sparse.jsonl"] = lambda path: path.write_text(
        "\n".join(json.dumps({"action": 1, column: 1}) for column in wide.columns)
    )
    print("| File | CPU s | Peak MB |\n|---|--:|--:|")
    for name, write in writers.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name))
            command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "ope_cli", "inspect"]
            status, cpu, peak = map(float, subprocess.check_output([*command, path]).split())
        print(f"| `{name}` | {cpu:.1f} | {peak:.0f} |", flush=True)
        yield status == 2 and cpu < 2 and peak < 500


if __name__ == "__main__":
    sys.exit(run_sections(columns, limits))
