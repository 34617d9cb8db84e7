"""A policy chooses for new rows, a stretch at a time."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from ope.data.available import find_separator
from ope.data.names import find_column, is_column, quoted
from ope.data.roles import is_none
from ope.data.scanning import column_runs, select
from ope.data.values import blank, cells
from ope.errors import LogError, SettingError, listing
from ope.io.progress import advance
from ope.io.source import Source
from ope.numerics.arrays import Codes, Counts, Floats, Mask
from ope.numerics.digits import spelled
from ope.policies.saved.budget import GRADES, ROUNDING, Margin, Upgrades
from ope.policies.saved.content import Content
from ope.policies.saved.features import Offers, Seen
from ope.policies.saved.frozen import SEEDS
from ope.policies.saved.policy import draw
from ope.policies.saved.reading import Reader
from ope.policies.saved.state import NO_BUDGET, LearnerState
from ope.settings.learning import ApplySettings

CELLS, MOST_ROWS = 2**22, 2**17  # at a time
SEEDING_ROWS = 256
TICKETS = 2**20  # among which the rows at a budget's margin draw lots


@dataclass
class Applied:
    """What `apply` did."""

    explores: bool
    rows: int = 0
    actions: Counter[str] = field(default_factory=Counter)
    spend: float | None = None
    budget: float | None = None
    unseen: Counter[str] = field(default_factory=Counter)  # labels, by column
    unread: Counter[str] = field(default_factory=Counter)  # cells that are no number, by column
    empty: list[str] = field(default_factory=list)  # features that no row has
    guarded: int = 0  # cells of a CSV file that a spreadsheet would have run
    reading: list[str] = field(default_factory=list)  # what the reader of the rows had to say

    @property
    def notes(self) -> list[str]:
        kinds = {"a label that the policy does not know": self.unseen, "no number": self.unread}
        guarded = (
            f"{self.guarded:,} cell(s) look like formulas, and got a ' before them so that a "
            "spreadsheet keeps them as text. Write .parquet or .jsonl to leave them as they are."
        )
        empty = [
            f"No row has a value in {quoted([column])}, which the policy goes by. Check the export."
            for column in self.empty
        ]
        odd = [
            f"{size:,} row(s) have {what} in {quoted([column])}. They were treated as missing."
            for what, counts in kinds.items()
            for column, size in (+counts).items()
        ]
        return self.reading + empty + [guarded] * bool(self.guarded) + odd


class Stretch(NamedTuple):
    frame: pl.DataFrame
    seen: Seen
    explores: Mask
    random: Codes  # the action that it gets if so
    luck: Floats  # decides between the policy's own choices
    seeds: Counts  # for a learner that samples; its propensities are given that draw


class Application:
    def __init__(self, content: Content, source: Source, settings: ApplySettings) -> None:
        self.content, self.source, self.settings = content, source, settings
        self.names = [settings.prefix + name for name in ("action", "propensity")]
        if taken := [name for name in self.names if is_column(name, source.schema.names())]:
            raise SettingError(
                f"{source.name} already has {quoted(taken)}. Give the new columns other names, as "
                f"in --prefix {settings.prefix}new_"
            )
        offers = _offers(content.available, source, settings.available)
        self.reader = Reader(content.layout, content.actions, offers, source.schema, source.name)
        self.budget = settings.budget
        if self.budget is None and content.budget_per_row is not None:
            self.budget = content.budget_per_row * source.rows
        if self.budget is not None and isinstance(content.model, LearnerState):
            raise SettingError(NO_BUDGET.format(content.learned_as))
        if self.budget is not None and not content.costs:
            raise SettingError(
                "--budget needs a policy that knows what each action costs. Learn it with "
                "--action-cost 'a=0.1,b=0.25'."
            )
        self.done = Applied(
            settings.explore > 0,
            spend=0.0 if content.costs else None,
            budget=self.budget,
            reading=list(source.notes),
        )

    def frames(self) -> Iterator[pl.DataFrame]:
        """The rows with their actions. `done` is complete once they have all been taken."""
        content, share, labels = (
            self.content,
            self.settings.explore,
            pl.Series(self.content.actions),
        )
        margin, last_ticket = self._margin()
        filled = Counter[str]()
        for part in self._stretches(self.source.schema.names(), "Choosing"):
            rows, offered = np.arange(len(part.luck)), part.seen.offered
            if last_ticket is None:
                chances = content.probabilities(part.seen, margin, part.seeds)
                own = draw(chances, part.luck)
            else:
                upgrades = content.upgrades(part.seen)
                chances = margin.probabilities(upgrades, len(labels))
                dearer, cheaper = (upgrades.bought(margin.grade + step) for step in (0, 1))
                own = np.where(_tickets(part) < last_ticket, dearer, cheaper)
            action = np.where(part.explores, part.random, own)
            propensity = (1 - share) * chances[rows, action] + share / offered.sum(axis=1)
            self._count(part, action, filled)
            added = labels.gather(action), pl.Series(np.minimum(propensity, 1))
            yield part.frame.hstack([x.alias(y) for x, y in zip(added, self.names, strict=True)])
        self.done.empty = [column for column, size in filled.items() if not size]
        for column, size in self.done.unread.items():
            if size > filled[column] / 2:
                raise LogError(
                    f"Column {quoted([column])} held numbers or times when the policy was learnt, "
                    f"and {size:,} of its {filled[column]:,} values here are not. Correct them."
                )

    def _count(self, part: Stretch, action: Codes, filled: Counter[str]) -> None:
        done, counts = self.done, np.bincount(action, minlength=len(self.content.actions))
        odd = self.reader.oddities(part.frame, part.seen)
        done.rows += len(action)
        done.actions.update(dict(zip(self.content.actions, counts.tolist(), strict=True)))
        done.unseen.update(odd.unseen)
        done.unread.update(odd.unread)
        for column, (at, _) in self.content.layout.places.items():
            read = int(np.sum(~np.isnan(part.seen.raw[:, at])))
            filled[column] += read + odd.unread[column] + odd.unseen[column]
        if done.spend is not None:
            done.spend += float(counts @ self.content.cost_of)

    def _stretches(self, columns: list[str], stage: str) -> Iterator[Stretch]:
        """Every pass meets the same draws, so a budget is met exactly, and not just on average."""
        source, layout, start = self.source, self.content.layout, 0
        numbers = 3 * len(layout.center) + len(self.content.actions) * (6 + len(layout.own_center))
        step, rng = min(max(CELLS // numbers, SEEDING_ROWS), MOST_ROWS), self._generator()
        (seeder,) = rng.spawn(1)
        for frame in source.stream(select(source, columns or source.schema.names()[:1]), step):
            seen = self._see(frame, start)
            whether, which, luck = rng.random((len(frame), 3)).T
            explores = whether < self.settings.explore
            seeds = (seeder.random(len(frame)) * SEEDS).astype(np.int64)
            yield Stretch(frame, seen, explores, draw(seen.offered, which), luck, seeds)
            start += len(frame)
            advance(stage, start / source.rows)

    def _generator(self) -> np.random.Generator:
        """The rows have a say, or batches that share a seed would explore in the same places."""
        source, columns = self.source, self.reader.columns or self.source.schema.names()[:1]
        head = source.collect(select(source, columns, rows=range(min(SEEDING_ROWS, source.rows))))
        raw = np.nan_to_num(self._see(head, 0).raw).clip(-1e38, 1e38).astype("<f4") + 0
        return np.random.default_rng([self.settings.seed, source.rows, zlib.crc32(raw.tobytes())])

    def _see(self, frame: pl.DataFrame, start: int) -> Seen:
        seen = self.reader.read(frame, len(frame), lambda row: self.source.locate(start + row))
        for row in np.flatnonzero(~seen.offered.any(axis=1))[:1]:
            assert self.reader.offers
            column = self.reader.found[self.reader.offers.column]
            empty = blank(cells(frame, column).slice(int(row), 1))[0]
            raise LogError(
                f"Column {quoted([column])} at {self.source.locate(start + int(row))} "
                f"{'is empty' if empty else 'offers no action that the policy knows'}. Each row "
                f"needs one of {listing(self.content.actions)}."
            )
        return seen

    def _upgrades(self) -> Iterator[tuple[Stretch, Upgrades]]:
        for part in self._stretches(list(self.reader.columns), "Sharing out the budget"):
            yield part, self.content.upgrades(part.seen)

    def _margin(self) -> tuple[Margin, int | None]:
        """Where the budget runs out, and the first ticket at that margin that it does not cover."""
        if self.budget is None:
            return Margin(), None
        costs, demand = self.content.cost_of, np.zeros(GRADES + 1)
        for part, upgrades in self._upgrades():
            demand += upgrades.demand(costs, ~part.explores)
            demand[GRADES] += costs[part.random[part.explores]].sum()
        if demand[GRADES] > self.budget * (1 + ROUNDING):
            exploring = self.settings.explore > 0
            raise SettingError(
                f"A budget of {spelled(self.budget)} does not cover the cheapest actions"
                f"{' and the exploration' * exploring}, which cost {spelled(demand[GRADES])} for "
                f"these {self.source.rows:,} rows. Raise --budget"
                f"{', or lower --explore' * exploring}."
            )
        grade, chance = Margin.of(demand, self.budget)
        if chance == 1:
            return Margin(), None
        by_ticket = np.zeros(TICKETS)
        for part, upgrades in self._upgrades():
            extra = costs[upgrades.bought(grade)] - costs[upgrades.bought(grade + 1)]
            by_ticket += np.bincount(_tickets(part), extra * ~part.explores, TICKETS)
        spent = np.r_[0, np.cumsum(by_ticket)]
        last = int(np.searchsorted(spent, chance * demand[grade], side="right")) - 1
        return Margin(grade, float(spent[last] / spent[-1]) if spent[-1] else 0.0), last


def _tickets(part: Stretch) -> np.ndarray:
    return (part.luck * TICKETS).astype(np.int64)


def _offers(known: Offers | None, source: Source, asked: str | None) -> Offers | None:
    """As these rows write them. A mask keeps the order that it had in the log."""
    if is_none(asked) or (asked is None and known is None):
        return None
    names = source.schema.names()
    if asked is None and known and not is_column(known.column, names):
        raise LogError(
            f"The policy was learnt with {quoted([known.column])} as the actions on offer, and "
            f"{source.name} lacks it. Name the column with --available, or pass --available none "
            "if every action is always on offer."
        )
    offers = known or Offers(str(asked))
    column = find_column(asked or offers.column, names, "--available")
    return replace(offers, column=column, separator=find_separator(column_runs(source, column)))
