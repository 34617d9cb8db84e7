"""How far --extrapolate is from online truth, at a horizon of as many steps as the log has rows.

python benchmarks/extrapolation.py
"""

import polars as pl
from threadpoolctl import threadpool_limits

import ope
import ope_datasets
from calibration import draw_log, options_for
from calibration_cases import CASES

LOGS = {"close": 50, "ten arms": 50, "logistic, contextual logger": 20, "abrupt drift": 20}


def measure(name: str) -> pl.DataFrame:
    """Each learner's error with extrapolation, and with its replayed value taken instead."""
    case, rows = CASES[name], []
    learners = [policy for policy in case.policies if policy != "uniform"]
    options = options_for(case) | {"policies": learners, "estimators": "dr", "holdout": 0}
    truth = ope_datasets.simulate(case.world, learners, case.rows, replicates=400).results
    for seed in range(1, LOGS[name] + 1):
        report = ope.evaluate(draw_log(case, seed), extrapolate=case.rows, seed=seed, **options)
        replayed = report.results["value"]
        rows.append(pl.DataFrame(report.to_dict()["extrapolated"]).with_columns(replayed=replayed))
    known = pl.col("truth")
    return (
        pl.concat(rows)
        .join(truth.select("policy", truth="value"), "policy")
        .group_by("policy", maintain_order=True)
        .agg(
            known.first(),
            bias=(pl.col("value") - known).mean(),
            error=(pl.col("value") - known).pow(2).mean().sqrt(),
            without=(pl.col("replayed") - known).pow(2).mean().sqrt(),
            coverage=known.is_between(pl.col("value_low"), pl.col("value_high")).mean(),
        )
    )


def main() -> None:
    print("| Case | Policy | Truth | Bias | Error | Error without | Coverage |")
    print("|---|---|" + "--:|" * 5)
    for name in LOGS:
        for policy, truth, bias, error, without, coverage in measure(name).rows():
            figures = f"{truth:.3g} | {bias:+.2g} | {error:.2g} | {without:.2g} | {coverage:.0%}"
            print(f"| {name} | `{policy}` | {figures} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
