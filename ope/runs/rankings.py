"""The pass over a log of rankings: each slate's terms are summed as a plain row's are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ope.data import CLUSTERS, GROUPS, Batch
from ope.data.gathering import REWARD, by_slot
from ope.data.slates import SlateLog, Slates
from ope.estimators.rankings import RANKING_ESTIMATORS
from ope.estimators.rankings.slots import Scores, Slots
from ope.inference.moments import Moments
from ope.inference.scoreboard import Benchmark, Entry
from ope.inference.summary import WEIGHT, WEIGHTED_REWARD, Summary
from ope.inference.tally import Tally
from ope.inference.unsupported import MASS
from ope.models.deficiency import CERTAIN
from ope.models.slots import Guess, SlotModel
from ope.numerics.arrays import Codes, Floats, Mask
from ope.policies.base import Policy
from ope.policies.fixed.ranking import Placed, Ranker, bind_ranker
from ope.replay.trace import POINTS
from ope.runs.job import Job
from ope.runs.plan import Plan
from ope.runs.ranking_choices import possible
from ope.runs.workers import Threads

UNLOGGED = "unlogged"
Terms = dict[str, Floats]


def compared(log: SlateLog, lead: str) -> list[tuple[str, str]]:
    """Each estimator that assumes less than the lead, and the form of the lead to hold it against.

    The two share their reward model or have none, so that the noise they share cancels.
    """
    own, allowed = RANKING_ESTIMATORS[lead], possible(log)
    return [
        (name, lead if RANKING_ESTIMATORS[name].plain else own.plain or lead)
        for name in own.laxer
        if name in allowed
    ]


def score_rankings(
    plan: Plan, workers: Threads, sign: float
) -> tuple[list[tuple[Policy, Entry]], Benchmark | None, Summary]:
    """The policies' entries, the benchmark unless it is a policy, and the logger."""
    log, asked = plan.job.log, plan.settings.estimators
    assert isinstance(log, SlateLog)
    policies = [each for each in (*plan.policies, plan.benchmark) if isinstance(each, Policy)]
    checks = [name for pair in compared(log, asked[0]) for name in pair]
    names = list(dict.fromkeys([*asked, *checks]))
    rankers = [bind_ranker(policy, log) for policy in policies]
    task = _Pass(plan.job, log, plan.job.slot_model, rankers, names)
    parts = workers.map("Scoring", task.score, range(log.parts))
    *summaries, logger = map(Summary.of_fixed, reduce(_merged, parts))
    entries = [
        (policy, Entry(policy, own, unlogged=float(own.overall.total(UNLOGGED)) / log.rows))
        for policy, own in zip(policies, summaries, strict=True)
    ]
    logged = Benchmark(Entry(Policy(label="logged"), logger))
    return entries, None if isinstance(plan.benchmark, Policy) else logged, logger


def _merged(first: list[Tally], second: list[Tally]) -> list[Tally]:
    return list(map(Tally.merged, first, second))


class _Logged(NamedTuple):
    """What all policies share of a batch."""

    slates: Slates
    item: Codes
    reward: Floats
    outcomes: list[Floats]
    propensities: dict[str, Floats]
    guess: Guess | None
    point: Codes


@dataclass(frozen=True)
class _Pass:
    job: Job
    log: SlateLog
    model: SlotModel | None
    rankers: Sequence[Ranker]
    estimators: Sequence[str]  # the lead first

    def score(self, part: int) -> list[Tally]:
        """Of each policy, and then of the logger."""
        log, model = self.log, self.model
        outcomes = [by_slot(each) for each in log.options.outcomes]
        columns = [*outcomes, *(column for each in self.rankers for column in each.columns)]
        context = model is not None and model.items.contextual
        by_item = context or any(each.by_item for each in self.rankers)

        def tallies(slates: Slates) -> list[Tally]:
            logged = _Logged(
                slates,
                slates.item,
                slates.spread(REWARD),
                [slates.spread(each) for each in outcomes],
                log.propensities(slates),
                model.predict(slates.batch) if model else None,
                self.job.ordering.period(slates.batch),
            )
            return [*(self._policy(each, logged) for each in self.rankers), self._logger(logged)]

        return reduce(_merged, map(tallies, log.slates(columns, context, part, by_item)))

    def _policy(self, ranker: Ranker, logged: _Logged) -> Tally:
        slates, filled = logged.slates, logged.slates.filled
        marginal = ranker.marginal(slates, self.job.rng(int(slates.batch.row[0])))
        following = marginal
        if ranker.conditional and "joint" in logged.propensities:
            following = ranker.conditional(slates)
        slots = self._slots(logged, marginal, following)
        terms: Terms = {}
        for name in self.estimators:
            support = _support(slots, name)
            terms[f"{name}.score"] = RANKING_ESTIMATORS[name].terms(slots).score
            terms |= {f"{name}·{key}": each for key, each in support.items()}
            if name == self.estimators[0]:  # curves and checks read the lead's under these names
                terms |= support | {"dr.score": terms[f"{name}.score"]}
        unlogged = self._unlogged(marginal, filled)
        terms[UNLOGGED] = unlogged.sum(axis=1) / filled.sum(axis=1)
        terms[MASS] = np.minimum(unlogged.sum(axis=1), 1) + _forced(logged, slots)
        scorer, outcomes = self.job.scoring.outcome_estimator, []
        for values in logged.outcomes:
            own = _support(slots._replace(reward=values), scorer)
            outcomes.append(own | {f"{scorer}.score": own[WEIGHTED_REWARD]})
        return self._tally(logged, terms, outcomes, self._plays(logged, marginal))

    def _slots(self, logged: _Logged, marginal: Placed, following: Placed) -> Slots:
        filled, item, known = logged.slates.filled, logged.item, logged.propensities
        slots = Slots(filled, logged.reward)
        if "joint" in known:
            chance = np.where(filled, _chance(following, item), 1.0)
            slots = slots._replace(joint=chance.prod(axis=1, keepdims=True) / known["joint"])
            if "conditional" in known:
                slots = slots._replace(conditional=chance / known["conditional"])
        if "marginal" in known:
            chance = np.where(filled, _chance(marginal, item), 1.0)
            slots = slots._replace(marginal=chance / known["marginal"])
        if guess := logged.guess:
            expected = guess.of(marginal) * filled
            slots = slots._replace(
                predicted=guess.of(item) * filled,
                expected=expected,
                expected_next=expected if following is marginal else guess.of(following) * filled,
            )
        if "pseudo-inverse" in self._scorers and not self.log.layout.separate:
            items = logged.slates.choices(len(self.log.actions), earlier=False)
            items = np.broadcast_to(items, filled.shape)[:, 0]
            slots = slots._replace(shown=_anywhere(marginal, item, filled), items=items)
        return slots

    @property
    def _scorers(self) -> list[str]:
        return [*self.estimators, self.job.scoring.outcome_estimator]

    def _unlogged(self, placed: Placed, filled: Mask) -> Floats:
        """Each slot's chance of an item that the log never shows, or of none."""
        unlogged = self.log.layout.unlogged
        assert unlogged is not None
        if placed.ndim == 2:
            return np.asarray(((placed < 0) | unlogged[placed]) & filled, float)
        return np.asarray((1 - placed @ (1.0 - unlogged)).round(12) * filled)

    def _plays(self, logged: _Logged, placed: Placed) -> Floats:
        filled, point, items = logged.slates.filled, logged.point, len(self.log.actions)
        if placed.ndim == 2:
            cells = (point[:, None] * items + placed)[filled & (placed >= 0)]
            return np.bincount(cells, minlength=POINTS * items).reshape(POINTS, items).astype(float)
        plays, shares = np.zeros((POINTS, items)), _in_any_slot(placed, filled)
        for at in np.unique(point):
            plays[at] = shares[point == at].sum(axis=0)
        return plays

    def _logger(self, logged: _Logged) -> Tally:
        def terms(values: Floats) -> Terms:
            ones = dict.fromkeys(["rows", WEIGHT, "weight²"], np.ones(len(values)))
            return ones | dict.fromkeys([WEIGHTED_REWARD, "dr.score"], values.sum(axis=1))

        plays = np.zeros((POINTS, len(self.log.actions)))
        return self._tally(logged, terms(logged.reward), [*map(terms, logged.outcomes)], plays)

    def _tally(self, logged: _Logged, terms: Terms, outcomes: list[Terms], plays: Floats) -> Tally:
        batch, shape = logged.slates.batch, (self.job.scoring.segments, GROUPS)
        cell = batch.group if batch.segment is None else batch.group + batch.segment * GROUPS
        stretch = logged.point * CLUSTERS + batch.group % CLUSTERS
        curve = {name: terms[name] for name in ("rows", "dr.score")}
        scored = []
        for own in outcomes:  # a slate that lacks the outcome in any slot is left out
            known = np.isfinite(own[WEIGHTED_REWARD])
            scored.append(
                _sums(batch, {k: np.where(known, x, 0) for k, x in own.items()}, cell, shape)
            )
        return Tally(
            Moments.of(_sums(batch, terms, cell, shape)),
            Moments.of(_sums(batch, curve, stretch, (POINTS, CLUSTERS))),
            plays,
            Moments.of({k: np.stack([x[k] for x in scored]) for k in scored[0]})
            if scored
            else None,
        )


def _sums(batch: Batch, terms: Terms, cell: Codes, shape: tuple[int, int]) -> Terms:
    def total(name: str) -> Floats:
        own = terms[name]
        if batch.weight is not None:
            own = own * batch.weight ** (2 if name.endswith("weight²") else 1)
        return np.bincount(cell, own, shape[0] * shape[1]).reshape(shape).astype(float)

    return {name: total(name) for name in terms}


def _support(slots: Slots, name: str) -> Terms:
    """The terms that say how many slates and events an estimator rests on."""
    plain: Scores = RANKING_ESTIMATORS[RANKING_ESTIMATORS[name].plain or name].terms(slots)
    weights = {"rows": np.ones(len(plain.score)), WEIGHT: plain.weight, "weight²": plain.weight**2}
    return weights | {WEIGHTED_REWARD: plain.score}


def _chance(placed: Placed, item: Codes) -> Floats:
    if placed.ndim == 2:
        return (placed == item) * 1.0
    return np.take_along_axis(placed, item[..., None], axis=2)[..., 0]


def _in_any_slot(placed: Placed, filled: Mask) -> Floats:
    return np.asarray(filled @ placed[0] if len(placed) == 1 else (filled[:, None] @ placed)[:, 0])


def _anywhere(placed: Placed, item: Codes, filled: Mask) -> Floats:
    if placed.ndim == 2:
        found = ((item[:, :, None] == placed[:, None, :]) & filled[:, None, :]).any(axis=2)
    else:
        found = np.take_along_axis(_in_any_slot(placed, filled), item, axis=1)
    return np.asarray(found * filled * 1.0)


def _forced(logged: _Logged, slots: Slots) -> Floats:
    """The policy's chance of parting from the logger where that had no choice, as in a pinned slot.

    Such a slot's ratio is the policy's chance of the same item.
    """
    known = logged.propensities
    if "conditional" in known:
        ratio = slots.conditional
        before = np.column_stack([np.ones(len(ratio)), ratio.cumprod(axis=1)[:, :-1]])
        return np.asarray((before * (1 - ratio)).sum(axis=1, where=known["conditional"] >= CERTAIN))
    kind = "joint" if "joint" in known else "marginal"
    return np.minimum((1 - getattr(slots, kind)).sum(axis=1, where=known[kind] >= CERTAIN), 1)
