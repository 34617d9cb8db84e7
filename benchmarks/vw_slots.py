"""CCB and slates logs that Vowpal Wabbit played, read and scored by its tools and by ours.

    python benchmarks/vw_slots.py

It needs `vowpalwabbit` and `vw-estimators`, and fails at the first difference.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from estimators.bandits import ips
from estimators.ccb import first_slot
from estimators.slates import pseudo_inverse
from polars.testing import assert_frame_equal
from vowpalwabbit import CCBLabelType, SlatesLabelType, Workspace

import ope
from ope.io.opening import open_source
from ope.settings.columns import LogOptions

EVENTS = 1000
REDUCTIONS = {"ccb": "--ccb_explore_adf", "slates": "--slates"}


def play(kind: str, rng: np.random.Generator) -> tuple[list[str], list[str]]:
    """The events of an epsilon-greedy learner, as text and as JSON."""
    learner = Workspace(f"{REDUCTIONS[kind]} --epsilon 0.6 -q UA --quiet")
    texts, records = [], []
    for _ in range(EVENTS):
        user, size = int(rng.integers(2)), int(rng.integers(2, 4))
        if kind == "ccb":
            owners = [None] * int(rng.integers(4, 6))
            some = [sorted(rng.permutation(len(owners))[:3].tolist()) for _ in range(size)]
            lists = [each if rng.random() < 0.3 else [] for each in some]
        else:
            owners = [slot for slot in range(size) for _ in range(rng.integers(2, 4))]
            lists = [[]] * size
        places = [owners[:index].count(owner) for index, owner in enumerate(owners)]
        actions = list(zip(owners, places, strict=True))
        tails = [",".join(map(str, each)) for each in lists]
        drawn = learner.predict(spell(kind, user, "", actions, tails))
        costs = [-float(rng.random() < 0.2 + 0.5 * (each[0][0] == user)) for each in drawn]
        labels = [[f"{place}:{chance}" for place, chance in each] for each in drawn]
        outcomes = [{"_a": [a for a, _ in each], "_p": [p for _, p in each]} for each in drawn]
        if kind == "ccb":
            for label, outcome, cost in zip(labels, outcomes, costs, strict=True):
                label[0], outcome["_label_cost"] = label[0].replace(":", f":{cost}:"), cost
        tails = [f"{','.join(label)} {tail}" for label, tail in zip(labels, tails, strict=True)]
        texts.append(spell(kind, user, sum(costs) if kind == "slates" else "", actions, tails))
        learner.learn(texts[-1])
        multi = [
            {"A": {"id": f"i{i}"}} | ({} if k is None else {"_slot_id": k}) for k, i in actions
        ]
        slots = [{"_inc": each} if each else {} for each in lists]
        total = {"_label_cost": sum(costs)} if kind == "slates" else {}
        context = {"U": {"user": str(user)}, "_multi": multi, "_slots": slots}
        records.append(json.dumps(total | {"c": context, "_outcomes": outcomes}))
    return texts, records


def spell(kind: str, user: int, cost: object, actions: list, tails: list[str]) -> str:
    lines = [f"{kind} shared {cost} |U user={user}"]
    lines += (f"{kind} action {'' if k is None else k} |A id=i{i}" for k, i in actions)
    return "\n".join(lines + [f"{kind} slot {tail} |" for tail in tails])


def their_rows(kind: str, events: list[str], flags: str) -> list[tuple]:
    parser, rows = Workspace(f"{REDUCTIONS[kind]} {flags} --quiet"), []
    for number, event in enumerate(events, 1):
        lines = parser.parse(event)
        if kind == "ccb":
            size = sum(line.get_ccb_type() == CCBLabelType.ACTION for line in lines)
            for k, slot in enumerate(lines[1 + size :], 1):
                pool = slot.get_ccb_explicitly_included_actions() or range(size)
                label = slot.get_ccb_action(0) + 1, slot.get_ccb_cost(), slot.get_ccb_probability(0)
                rows.append((number, k, *label, [str(place + 1) for place in pool]))
        else:
            owners = [
                x.get_slates_slot_id()
                for x in lines
                if x.get_slates_type() == SlatesLabelType.ACTION
            ]
            for k, slot in enumerate(lines[1 + len(owners) :], 1):
                pool = [f"slot{k}_{place + 1}" for place in range(owners.count(k - 1))]
                label = lines[0].get_slates_cost() * (k == 1), slot.get_slates_probability(0)
                rows.append((number, k, pool[slot.get_slates_action(0)], *label, pool))
    return rows


def our_rows(path: Path) -> pl.DataFrame:
    with closing(open_source(path, LogOptions())) as source:
        names = ["slate", "position", "action", "cost", "propensity", "available"]
        return source.collect(source.scan(names))


def their_value(kind: str, rows: pl.DataFrame) -> float:
    """Of the uniform policy: in a CCB's first slot, or over a whole slate."""
    estimator = (
        first_slot.Estimator(ips.Estimator()) if kind == "ccb" else pseudo_inverse.Estimator()
    )
    slates = rows.group_by("slate").agg("propensity", "cost", 1 / pl.col("available").list.len())
    for _, logged, costs, target in slates.rows():
        estimator.add_example(logged, costs if kind == "ccb" else sum(costs), target)
    return estimator.get()[0] if kind == "ccb" else estimator.get()


def our_value(kind: str, path: Path) -> float:
    options = {"estimators": "pseudo-inverse"}
    if kind == "ccb":
        top = "FROM log WHERE position = 1"
        options = {"estimators": "cascade-ips", "sql": top, "reward": "cost", "cost": True}
    return ope.evaluate(path, "uniform", jobs=1, **options).to_dict()["results"][0]["value"]


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for kind in REDUCTIONS:
            texts, records = play(kind, rng)
            for events, flags, gap in ((texts, "", "\n\n"), (records, "--dsjson", "\n")):
                path = Path(folder, "log")
                path.write_text(gap.join(events))
                rows = our_rows(path)
                theirs = pl.DataFrame(their_rows(kind, events, flags), rows.schema, orient="row")
                assert_frame_equal(rows, theirs, rel_tol=1e-6)
                values = our_value(kind, path), their_value(kind, theirs)
                np.testing.assert_allclose(*values, rtol=1e-6)
                print(f"{kind} {flags or 'text'}: {len(rows):,} slots read alike; values {values}")


if __name__ == "__main__":
    main()
