"""Do the intervals mean what they say? Draw many logs per case and compare with online truth.

    python benchmarks/calibration.py [--logs 200] [--only TEXT] [--cells FILE.csv]

Prints the table of docs/calibration.md, and exits 1 if a target is missed.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import ope
import ope_datasets
from calibration_cases import CASES, Case
from ope.data import open_log
from ope.models.survey import survey
from ope.replay.horizon import choose_horizon
from ope.runs.passes import run_passes
from ope.runs.plan import make_plan
from ope.runs.request import Request
from ope.runs.workers import Threads

ESTIMATORS = ["dr", "ips", "snips", "replay"]
EXEMPTING = {"few-events", "low-support"}
LEAST_COVERAGE, MEAN_COVERAGE = 0.90, 0.94
MOST_WIDTH = {"value": 1.6, "regret": 3.0, "difference": 3.0}
RERUN_LOGS, RERUN_SEED = 2000, 10**6
FEWEST_LOGS = 50  # that a cell is judged on


def draw_log(case: Case, seed: int) -> pl.DataFrame:
    timed = case.options.get("order") == "time"
    return ope_datasets.generate(case.world, case.rows, case.logger, seed, timed=timed)


def options_for(case: Case) -> dict[str, Any]:
    """The range and the horizon are pinned, so that every log evaluates the same policies."""
    options = ope_datasets.log_options(case.world) | case.options
    options |= {"policies": case.policies, "reward_range": case.world.reward_range, "jobs": 1}
    with open_log(draw_log(case, 0), Request.of("", options).settings) as log:
        exact = choose_horizon(log, None).exact_steps
    return options | {"horizon": int(0.99 * exact), "estimators": ESTIMATORS}


def find_truth(case: Case, horizon: int) -> dict[tuple[str, str], float]:
    simulate = partial(ope_datasets.simulate, case.world, case.policies, horizon, **case.deployment)
    batches = [
        simulate(replicates=1024, seed=seed, jobs=1) for seed in range(-(-case.runs // 1024))
    ]
    means = pl.concat(batch.results for batch in batches).group_by("policy").mean()
    value, regret = (dict(means["policy", name].rows()) for name in ("value", "regret"))
    return {
        **{("value", policy): value[policy] for policy in value},
        **{("regret", policy): regret[policy] for policy in value},
        **{("difference", f"{a} − {b}"): value[a] - value[b] for a in value for b in value},
    }


def classical(frame: pl.DataFrame, options: dict[str, Any]) -> list[tuple[Any, ...]]:
    """One replay of the file as stored, with its rows treated as independent."""
    request = Request.of(
        frame, options | {"order": "file", "replicates": 1, "reward_model": "mean"}
    )
    with open_log(frame, request.settings, request.settings.seed) as log:
        plan = make_plan(log, survey(log), request.policies, "logged", request.settings)
        board = run_passes(plan, Threads(1))
    rows = []
    for entry in filter(lambda each: each.learns, board.entries):
        estimate = board.estimate(entry.summary.overall, "replay")
        value, reach = float(estimate.value), 1.96 * float(estimate.row_variance) ** 0.5
        rows.append(("classical", "value", entry.title, value, value - reach, value + reach))
    return rows


def evaluate_logs(case: Case, options: dict[str, Any], seeds: range) -> pl.DataFrame:
    """Every interval of every log, with what the log's report warned of and concluded."""
    rows = []
    for seed in seeds:
        frame, seeded = draw_log(case, seed), options | {"seed": seed}
        report = ope.evaluate(frame, **seeded).to_dict()
        found = classical(frame, seeded)
        for row in report["results"]:
            for name in ("value", "regret"):
                ends = row[name], row[f"{name}_low"], row[f"{name}_high"]
                found.append((row["estimator"], name, row["policy"], *ends))
        for row in report["comparisons"]:
            pair, ends = f"{row['policy']} − {row['against']}", (row["low"], row["high"])
            found.append((row["estimator"], "difference", pair, row["difference"], *ends))
        codes = {warning["code"] for warning in report["warnings"]}
        about = seed, bool(codes & EXEMPTING), ",".join(sorted(codes)), report["verdict"]["best"]
        rows += [(*row, *about) for row in found]
    schema = dict.fromkeys(["estimator", "quantity", "subject"], str)
    schema |= dict.fromkeys(["estimate", "low", "high"], float)
    schema |= {"seed": int, "exempt": bool, "warnings": str, "best": str}
    return pl.DataFrame(rows, schema, orient="row")


def summarise(intervals: pl.DataFrame, truth: dict[tuple[str, str], float]) -> pl.DataFrame:
    """One row per cell: estimator, quantity, and policy or pair; exempt logs apart."""
    known = pl.DataFrame(
        [(*key, value) for key, value in truth.items()],
        ["quantity", "subject", "truth"],
        orient="row",
    )
    miss = pl.col("estimate") - pl.col("truth")
    error = miss.pow(2).mean().sqrt()
    held = pl.col("truth").is_between(pl.col("low"), pl.col("high")).fill_null(False)
    return (
        intervals.join(known, ["quantity", "subject"])
        .group_by("estimator", "quantity", "subject", "exempt")
        .agg(
            logs=pl.len(),
            truth=pl.col("truth").first(),
            bias=miss.mean(),
            error=error,
            coverage=held.mean(),
            # The best action's own regret can be found without error, which no width can match.
            width=(pl.col("high") - pl.col("low")).mean() / (3.92 * error.replace(0, None)),
        )
        .sort("estimator", "quantity", "subject", "exempt")
    )


JUDGED = ~pl.col("exempt") & (pl.col("estimator") != "classical") & (pl.col("logs") >= FEWEST_LOGS)
TOO_WIDE = (pl.col("estimator") == "dr") & (
    pl.col("width") > pl.col("quantity").replace_strict(MOST_WIDTH)
)
SHORT = JUDGED & ((pl.col("coverage") < LEAST_COVERAGE) | TOO_WIDE)


@dataclass(frozen=True)
class Outcome:
    cells: pl.DataFrame
    logs: int
    warned: float  # shares of the logs
    named: float
    named_rightly: float
    lead: float  # of the best policy over its nearest rival, in measured standard errors

    @property
    def sound_verdicts(self) -> bool:
        return (self.lead > 0.5 or self.named <= 0.05) and (
            self.lead < 5 or self.named_rightly >= 0.8
        )


def measure(case: Case, logs: int, first_seed: int = 1) -> Outcome:
    options = options_for(case)
    truth = find_truth(case, options["horizon"])
    intervals = evaluate_logs(case, options, range(first_seed, first_seed + logs))
    cells, reports = summarise(intervals, truth), intervals.unique("seed")
    sign = -1 if case.options.get("cost") else 1
    leader = max(case.policies, key=lambda policy: sign * truth["value", policy])
    gaps = cells.filter(
        pl.col("logs") == pl.col("logs").max(), estimator="dr", quantity="difference"
    )
    gaps = gaps.filter(pl.col("subject").str.split(" − ").list.contains(leader))
    return Outcome(
        cells,
        logs,
        warned=float((reports["warnings"] != "").sum()) / logs,
        named=reports["best"].count() / logs,
        named_rightly=float((reports["best"] == leader).sum()) / logs,
        lead=float(np.min(np.abs(gaps["truth"].to_numpy()) / gaps["error"].to_numpy(), initial=99)),
    )


def falls_short(case: Case, outcome: Outcome) -> bool:
    noisy = case.clean and outcome.warned > 0.05
    return noisy or not outcome.sound_verdicts or len(outcome.cells.filter(SHORT)) > 0


def run_case(name: str, logs: int, rerun: bool) -> Outcome:
    """A case that falls short is measured again on many fresh logs, and that figure stands."""
    with threadpool_limits(1):
        outcome = measure(CASES[name], logs)
        if rerun and falls_short(CASES[name], outcome):
            outcome = measure(CASES[name], RERUN_LOGS, RERUN_SEED)
    return outcome


def table_row(name: str, outcome: Outcome) -> str:
    cells = outcome.cells
    judged, ours = cells.filter(JUDGED), cells.filter(pl.col("estimator") != "classical")
    dr, exempt = judged.filter(estimator="dr"), ours.filter("exempt")
    values = cells.filter(pl.col("logs") >= FEWEST_LOGS, quantity="value")
    plain = values.filter(estimator="classical")
    learners = values.filter(pl.col("subject").is_in(plain["subject"].implode()), estimator="dr")

    def show(figure: Any, form: str = ".0%") -> str:
        return "–" if figure is None else format(figure, form)

    pooled = (pl.col("coverage") * pl.col("logs")).sum() / pl.col("logs").sum()
    figures = [
        name,
        f"{outcome.logs:,}",
        *(show(judged.filter(quantity=each)["coverage"].min()) for each in MOST_WIDTH),
        show(judged["coverage"].mean()),
        show(dr.filter(quantity="value")["width"].max(), ".2f"),
        show(dr.filter(pl.col("quantity") != "value")["width"].max(), ".2f"),
        show((learners["bias"] / learners["error"]).abs().max(), ".2f"),
        show(learners["error"].mean(), ".2g"),
        show(plain["error"].mean(), ".2g"),
        show(plain["coverage"].min()),
        f"{exempt['logs'].max():,}: {exempt.select(pooled).item():.0%}" if len(exempt) else "–",
        show(outcome.warned),
        f"{outcome.lead:.1f}: {outcome.named:.0%}",
    ]
    return f"| {' | '.join(figures)} |"


HEADER = (
    "| Case | Logs | Value | Regret | Difference | Mean | Width: value | Width: others | Bias "
    "| Error | Classical error | Classical coverage | Exempt logs: coverage | Warned "
    "| Lead: named |\n|---|" + "--:|" * 14
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--only", nargs="*", default=[""], help="cases whose name holds this")
    parser.add_argument("--cells", help="write every cell to this CSV file")
    parser.add_argument("--no-rerun", action="store_true")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    names = [name for name in CASES if any(text in name for text in args.only)]
    print(HEADER)
    all_cells, missed = [], []
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        longest_first = sorted(names, key=lambda name: -CASES[name].rows)
        runs = {n: pool.submit(run_case, n, args.logs, not args.no_rerun) for n in longest_first}
        for name in names:
            outcome = runs[name].result()
            print(table_row(name, outcome), flush=True)
            all_cells.append(outcome.cells.select(pl.lit(name).alias("case"), pl.all()))
            missed += [name] * falls_short(CASES[name], outcome)
    cells = pl.concat(all_cells)
    if args.cells:
        cells.write_csv(args.cells)
    judged = cells.filter(JUDGED)
    means = dict(
        judged.group_by("estimator").agg(pl.col("coverage").mean()).sort("estimator").rows()
    )
    print(f"\n{len(judged):,} cells; mean coverage:", *(f"{k} {v:.1%}" for k, v in means.items()))
    missed += [f"mean coverage of {name}" for name, mean in means.items() if mean < MEAN_COVERAGE]
    if missed:
        print("Missed:", "; ".join(missed))
        with pl.Config(tbl_rows=200, tbl_cols=20, tbl_width_chars=200, fmt_str_lengths=60):
            print(cells.filter(SHORT))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
