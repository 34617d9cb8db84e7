"""Regret in simulation: how it grows, and whether each specialist wins where it should.

    python benchmarks/regret.py [growth] [specialists] [floor]

It redraws docs/images/regret-*.png, and exits 1 if a claim fails.
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ope.policies.resolve import as_policy
from ope.replay.agent import Agent, Deployment
from ope.replay.online import play
from ope_datasets import (
    Bernoulli,
    Catalogue,
    Drifting,
    HeavyTailed,
    Logistic,
    Simulation,
    World,
    simulate,
)
from ope_datasets.players import reference_log, setup_in
from targets import run_sections

IMAGES = Path(__file__).parents[1] / "docs" / "images"
REPLICATES = 20

# The seven of Auer, Cesa-Bianchi and Fischer (2002), and rare clicks: each mean, and how many.
SCENARIOS = [
    {0.9: 1, 0.6: 1},
    {0.9: 1, 0.8: 1},
    {0.55: 1, 0.45: 1},
    {0.9: 1, 0.6: 9},
    {0.9: 1, 0.8: 3, 0.7: 3, 0.6: 3},
    {0.9: 1, 0.8: 9},
    {0.55: 1, 0.45: 9},
    RARE_CLICKS := {0.1: 1, 0.05: 3, 0.02: 3, 0.01: 3},
]


def bernoulli(scenario: dict[float, int]) -> Bernoulli:
    return Bernoulli([mean for mean, count in scenario.items() for _ in range(count)])


class Comparison(NamedTuple):
    title: str
    world: World
    horizon: int
    specialists: list[str]


COMPARISONS = [
    Comparison(
        "Rare clicks",
        bernoulli(RARE_CLICKS),
        100_000,
        ["kl-ucb", "bayes-ucb", "thompson", "ucb-tuned", "ucb-v", "moss"],
    ),
    Comparison(
        "Abrupt drift",
        Drifting([[0.5, 0.3, 0.9 if tenth in (3, 4) else 0.4] for tenth in range(10)]),
        10_000,
        ["sw-ucb", "d-ucb", "cd-ucb", "kalman-ucb"],
    ),
    Comparison(
        "Gradual drift",
        Drifting((0.7, 0.5, 0.4, 0.3, 0.2), switches=9, gradual=True),
        50_000,
        ["sw-ucb", "d-ucb", "cd-ucb", "kalman-ucb"],
    ),
    Comparison(
        "Heavy tails",
        HeavyTailed(),
        50_000,
        ["robust-ucb", "robust-ucb:estimator=median-of-means"],
    ),
    Comparison(
        "Context",
        Logistic(5, 4),
        20_000,
        ["linucb", "lin-ts", "lin-epsilon-greedy", "linucb-hybrid", "gp-ucb"],
    ),
    Comparison(
        "1,000 actions with features",
        Catalogue(1000),
        5_000,
        ["linucb-shared", "linucb-hybrid", "linucb-hybrid:ridge=30", "gp-ucb", "uct"],
    ),
]


def panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(12, 3.3 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("Steps")
    return figure, axes


def draw(axes: Axes, title: str, simulation: Simulation) -> None:
    for policy, curve in simulation.curves.items():
        style = {"color": "black", "linestyle": "--"} if policy == "ucb1" else {}
        axes.plot(curve.steps, curve.oracle_regret, label=policy, **style)
    axes.set_title(title, fontsize="medium")


def save(figure: Figure, name: str, measure: str) -> None:
    figure.supylabel(measure)
    figure.savefig(IMAGES / f"regret-{name}.png", dpi=90)


def growth() -> Iterator[bool]:
    """Over the last tenfold of steps, regret that grew as √t would rise 3.2 times."""
    figure, axes = panels(2, 4)
    print("| Means | `ucb1` | Its bound | Growth | `epsilon-greedy` | Growth |")
    print("|---|--:|--:|--:|--:|--:|")
    for scenario, panel in zip(SCENARIOS, axes, strict=True):
        world = bernoulli(scenario)
        title = ", ".join(f"{mean}" + f"×{n}" * (n > 1) for mean, n in scenario.items())
        found = simulate(world, ["ucb1", "epsilon-greedy"], 10**6, replicates=REPLICATES, jobs=1)
        (steps, ucb, _), (_, greedy, _) = found.curves.values()
        gaps = world.means[0] - np.array(world.means[1:])
        bound = 8 * np.log(steps) * (1 / gaps).sum() + (1 + math.pi**2 / 3) * gaps.sum()
        slow, fast = (each[-1] / np.interp(steps[-1] / 10, steps, each) for each in (ucb, greedy))
        print(
            f"| {title} | {ucb[-1]:,.0f} | {bound[-1]:,.0f} | {slow:.1f}× "
            f"| {greedy[-1]:,.0f} | {fast:.1f}× |",
            flush=True,
        )
        yield (ucb < bound).all() and slow < 2
        # Once the best action is known, each step costs ε times the mean gap.
        late = (greedy[-1] - np.interp(steps[-1] / 2, steps, greedy)) / (steps[-1] / 2)
        yield math.isclose(late, 0.1 * gaps.sum() / len(world.means), rel_tol=0.05)
        draw(panel, title, found)
        panel.set(xscale="log", ylim=(0, 2.5 * ucb[-1]))
    axes[0].legend(frameon=False, loc="lower right")
    save(figure, "growth", "Regret")


def specialists() -> Iterator[bool]:
    """Each must beat UCB1 by three standard errors of the difference."""
    figure, axes = panels(2, 3)
    print("| World | Steps | `ucb1` | Specialists |\n|---|--:|--:|---|")
    for (title, world, horizon, policies), panel in zip(COMPARISONS, axes, strict=True):
        found = simulate(world, ["ucb1", *policies], horizon, replicates=REPLICATES, jobs=1)
        regret = {policy: curve.oracle_regret[-1] for policy, curve in found.curves.items()}
        cells = []
        for policy in sorted(policies, key=regret.__getitem__):
            gain = found.values[policy] - found.values["ucb1"]
            wins = gain.mean() > 3 * gain.std(ddof=1) / math.sqrt(REPLICATES)
            cells.append(f"`{policy}` {regret[policy]:,.0f}" + " (no better)" * (not wins))
            yield wins
        print(f"| {title} | {horizon:,} | {regret['ucb1']:,.0f} | {', '.join(cells)} |", flush=True)
        draw(panel, title, found)
        panel.set_ylim(0, 1.3 * max(regret.values()))
        panel.legend(frameon=False, fontsize="small", loc="upper left")
    save(figure, "specialists", "Regret against each step's best action")


def floor() -> Iterator[bool]:
    """The promise is about every run and every step, so single runs are followed."""
    world, baseline, alpha, runs = Bernoulli([0.5, 0.6, *[0.2] * 8]), 0.5, 0.05, 100
    policies = [f"conservative-ucb:baseline=0,alpha={alpha}", "kl-ucb", "ucb1"]
    steps = np.arange(1, 20_001)
    with reference_log(world) as log:
        setup = setup_in(log, len(steps), world.reward_range, cost=False)
    figure, axes = panels(1, 3)
    print("| Policy | Runs below the floor | Lowest share | Last share |\n|---|--:|--:|--:|")
    for policy, panel in zip(policies, axes, strict=True):
        shares = []
        for seed in range(runs):
            agent = Agent(Deployment.of(as_policy(policy), setup))
            rng = np.random.default_rng(seed)
            taken = play(agent, world.draw(steps / len(steps), rng), rng).actions
            shares.append(np.array(world.means)[taken].cumsum() / (steps * baseline))
        share = np.array(shares)
        broken = int((share.min(axis=1) < 1 - alpha - 1e-9).sum())
        print(
            f"| `{policy}` | {broken} of {runs} | {share.min():.1%} | {share[:, -1].mean():.1%} |"
        )
        if policy == policies[0]:  # δ = 0.05; and playing only the baseline would prove nothing
            yield broken <= 0.05 * runs and share[:, -1].mean() > 1.05
        else:
            yield broken > runs / 2
        panel.fill_between(steps, share.min(axis=0), share.max(axis=0), alpha=0.25, label="range")
        panel.plot(steps, share.mean(axis=0), label="mean")
        panel.axhline(1 - alpha, color="black", linestyle="--", label="floor")
        panel.set_title(policy, fontsize="medium")
        panel.set(xscale="log", ylim=(0.35, 1.25))
    axes[0].legend(frameon=False, loc="lower right")
    save(figure, "floor", "Total over the baseline's")


if __name__ == "__main__":
    sys.exit(run_sections(growth, specialists, floor))
