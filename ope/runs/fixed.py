"""Fixed policies need no order and no replicates: one pass, a part of the log at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ope.data import FOLDS, GROUPS, Batch
from ope.estimators.scores import INVERSE, facts_of, score_actions, score_rows
from ope.inference.bounds import Grid
from ope.inference.sums import MODEL, PLAIN, ROWS, Sums
from ope.models.reward import MeanModel, Predictions
from ope.numerics.arrays import Codes, Floats, read_only
from ope.numerics.compiled import bare_kernel, take_codes
from ope.policies.fixed.rules import Choices, Rule
from ope.runs.job import Job

CELLS = 2**21  # rows × actions scored at a time


@dataclass
class FixedSums:
    rules: list[Sums]
    tables: list[Floats]  # each rule's (w, r) table, if bounds were asked for
    unlogged: Floats  # for each rule, the rows on which it chose an action that the log lacks
    contenders: Floats  # contenders × groups × sums
    logger: Floats  # cells × (rows, reward)

    def add(self, other: "FixedSums") -> "FixedSums":
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine += theirs
        return self

    def _arrays(self) -> list[Floats]:
        each = [array for sums in self.rules for array in sums]
        return [*each, *self.tables, self.unlogged, self.contenders, self.logger]


def score_part(
    job: Job, rules: Sequence[Rule], contenders: Codes, grid: Grid | None, part: int
) -> FixedSums:
    shape, none = job.shape, np.zeros(0)
    sums = FixedSums(
        [shape.zeros() for _ in rules],
        [grid.table(none, none) for _ in rules] if grid else [],
        np.zeros(len(rules)),
        np.zeros((len(contenders), GROUPS, PLAIN)),
        np.zeros((shape.segments * GROUPS, 2)),
    )
    slot = np.full(shape.actions, -1, dtype=np.int32)
    slot[contenders] = np.arange(len(contenders))
    columns = [column for rule in rules for column in rule.columns]
    context = job.model.contextual or any(rule.context for rule in rules)
    for whole in job.log.batches(context=context, columns=columns, part=part):
        step = max(CELLS // shape.actions, 1)
        for start in range(0, len(whole), step):
            _score(job, rules, slot, grid, whole.take(slice(start, start + step)), sums)
    sums.contenders[:, :, ROWS] = sums.logger[:, 0].reshape(-1, GROUPS).sum(axis=0)
    if isinstance(job.model, MeanModel):
        means = job.model.means[np.arange(GROUPS) % FOLDS][:, contenders]
        sums.contenders[:, :, MODEL] = sums.contenders[:, :, ROWS] * means.T
    return sums


def _score(
    job: Job, rules: Sequence[Rule], slot: Codes, grid: Grid | None, batch: Batch, sums: FixedSums
) -> None:
    predictions = job.model.predict(batch)
    facts = facts_of(batch, predictions, job.shape.thresholds)
    period = job.ordering.period(batch)
    score_actions(sums.contenders, sums.logger, facts, read_only(batch.action), slot)
    if job.model.contextual:
        for action in np.flatnonzero(slot >= 0):
            expected = predictions.table[:, action] * (1 if batch.weight is None else batch.weight)
            sums.contenders[slot[action], :, MODEL] += np.bincount(batch.group, expected, GROUPS)
    for index, rule in enumerate(rules):
        choices = rule.choose(batch)
        logged, expected = _apply(choices, batch, predictions, period, sums.rules[index].plays)
        score_rows(sums.rules[index], facts, period, logged, expected)
        if choices.ndim == 1:
            sums.unlogged[index] += np.count_nonzero(choices < 0)
        if grid:
            sums.tables[index] += grid.table(logged * facts.rows[:, INVERSE], batch.reward)


def _apply(
    choices: Choices, batch: Batch, predictions: Predictions, period: Codes, plays: Floats
) -> tuple[Floats, Floats]:
    """π(logged action) and Σ π·q for each row; the policy's plays are counted on the way."""
    logged, expected = np.empty((2, len(batch)))
    action = read_only(batch.action)
    table, row = read_only(predictions.table), read_only(predictions.row)
    if choices.ndim == 1:
        _apply_actions(read_only(choices), action, table, row, period, plays, logged, expected)
    elif len(choices) == 1:
        rows = np.bincount(period, minlength=len(plays)) if period.any() else [len(period)]
        plays[: len(rows)] += np.outer(rows, choices[0])
        return take_codes(choices[0], action), take_codes(table @ choices[0], row)
    else:
        _apply_shares(read_only(choices), action, table, row, period, plays, logged, expected)
    return logged, expected


@bare_kernel
def _apply_actions(
    picks: Codes,
    action: Codes,
    table: Floats,
    row: Codes,
    period: Codes,
    plays: Floats,
    logged: Floats,
    expected: Floats,
) -> None:
    for i in range(len(picks)):
        logged[i] = picks[i] == action[i]
        expected[i] = table[np.uint32(row[i]), np.uint32(max(picks[i], 0))]
        plays[np.uint32(period[i]), np.uint32(max(picks[i], 0))] += picks[i] >= 0


@bare_kernel
def _apply_shares(
    shares: Floats,
    action: Codes,
    table: Floats,
    row: Codes,
    period: Codes,
    plays: Floats,
    logged: Floats,
    expected: Floats,
) -> None:
    for i in range(len(shares)):
        logged[i], total = shares[i, action[i]], 0.0
        for each in range(shares.shape[1]):
            total += shares[i, each] * table[np.uint32(row[i]), each]
            plays[np.uint32(period[i]), each] += shares[i, each]
        expected[i] = total
