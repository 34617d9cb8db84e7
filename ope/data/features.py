"""The features in use, worked out only as far as they are asked for."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Any, Self

import numpy as np
import polars as pl

from ope.data.action_features import Block
from ope.data.batch import Batch
from ope.data.encoders import BadCell, Encoder, encode
from ope.data.plan import Plan, check_width, gather, make_plan
from ope.data.sampling import preview_positions
from ope.data.store import SourceRows, Store
from ope.data.values import cells
from ope.numerics.arrays import Counts, Floats
from ope.settings.columns import LogOptions


@dataclass(frozen=True)
class Encoding:
    """What the numbers of a context are, and how to standardise them. A scale is never 0."""

    names: tuple[str, ...]
    columns: tuple[str, ...]  # the source column of each
    center: Floats
    scale: Floats
    action_center: Floats  # of the per-row action features
    action_scale: Floats
    missing: dict[str, int]  # only the columns that have any


class Findings:
    """What has been learned about a log's columns. Every view of the log shares it."""

    def __init__(self, store: Store, options: LogOptions) -> None:
        self.store, self._options = store, options
        self.encoders: dict[str, Encoder] = {}  # those that have seen every row
        self.blocks: dict[str, Block] = {}
        self._plan: Plan | None = None
        self._preview: Batch | None = None
        self._lock = RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_preview": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    @property
    def plan(self) -> Plan:
        with self._lock:
            if self._plan is None:
                plan, preview = make_plan(self.store, self._options)
                self._plan, self._preview = plan, _typed(plan, preview)
            return self._plan

    @property
    def positions(self) -> Counts:
        """Of the preview's rows."""
        return preview_positions(self.store, self.plan.numbers_per_row)

    @property
    def preview(self) -> Batch:
        plan = self.plan
        if self._preview is None:
            columns = [*plan.encoders, *plan.id_columns]
            self._preview = _typed(plan, gather(self.store, columns, self.positions))
        return self._preview

    def observe(self, encoders: list[Encoder], blocks: list[Block]) -> None:
        """Show every row to those that have not seen them, in one pass."""
        with self._lock:
            encoders = [deepcopy(e) for e in encoders if e.column not in self.encoders]
            blocks = [deepcopy(block) for block in blocks if block.name not in self.blocks]
            if not encoders and not blocks:
                return
            for stored in self.store.read(_columns(encoders, blocks), _numbers(encoders, blocks)):
                try:
                    for encoder in encoders:
                        encoder.observe(cells(stored.frame, encoder.column))
                except BadCell as bad:
                    raise stored.error(*bad.args) from None
                for block in blocks:
                    block.observe(stored)
            for encoder in encoders:
                encoder.finish()
                self.encoders[encoder.column] = encoder
            for block in blocks:
                block.finish()
                self.blocks[block.name] = block


@dataclass(frozen=True)
class Context:
    """Fills in the features of a stored."""

    encoders: list[Encoder]
    blocks: list[Block]

    @property
    def columns(self) -> list[str]:
        return _columns(self.encoders, self.blocks)

    @property
    def numbers_per_row(self) -> int:
        return _numbers(self.encoders, self.blocks)

    def fill(self, stored: SourceRows) -> Batch:
        values = [block.encode(stored) for block in self.blocks]
        if len(values) > 1:
            values = [np.concatenate(values, axis=2)]
        context = encode(self.encoders, stored.frame, len(stored.batch))
        return replace(stored.batch, context=context, action_features=values[0] if values else None)

    def encoding(self) -> Encoding:
        encoders, blocks = self.encoders, self.blocks
        missing = {e.column: e.missing for e in encoders} | {b.name: b.missing for b in blocks}
        return Encoding(
            names=tuple(name for encoder in encoders for name in encoder.names),
            columns=tuple(encoder.column for encoder in encoders for _ in encoder.names),
            center=np.concatenate([[], *(encoder.center for encoder in encoders)]),
            scale=np.concatenate([[], *(encoder.scale for encoder in encoders)]),
            action_center=np.concatenate([[], *(block.center for block in blocks)]),
            action_scale=np.concatenate([[], *(block.scale for block in blocks)]),
            missing={name: count for name, count in missing.items() if count},
        )


@dataclass(frozen=True)
class Features:
    """The plan's features, less those that were set aside afterwards."""

    findings: Findings
    removed: Mapping[str, str] = field(default_factory=dict)

    def without(self, reasons: Mapping[str, str]) -> Self:
        """One column of a family of action features takes the rest with it."""
        removed = {column: reasons[column] for column in self.encoders if column in reasons}
        for block in self.blocks:
            if found := [reasons[column] for column in block.columns if column in reasons]:
                removed |= dict.fromkeys(block.columns, found[0])
        return replace(self, removed={**self.removed, **removed})

    @property
    def encoders(self) -> dict[str, Encoder]:
        planned, seen = self.findings.plan.encoders, self.findings.encoders
        return {c: seen.get(c, encoder) for c, encoder in planned.items() if c not in self.removed}

    @property
    def blocks(self) -> list[Block]:
        planned, seen = self.findings.plan.blocks, self.findings.blocks
        return [seen.get(b.name, b) for b in planned if b.columns[0] not in self.removed]

    @property
    def left_out(self) -> dict[str, str]:
        return {**self.findings.plan.left_out, **self.removed}

    def context(self) -> Context:
        """Costs a pass over the feature columns, the first time."""
        self.check_limits()
        self.findings.observe(list(self.encoders.values()), self.blocks)
        self.check_limits()
        return Context(list(self.encoders.values()), self.blocks)

    def check_limits(self) -> None:
        check_width(sum(len(encoder.names) for encoder in self.encoders.values()), "--features")
        check_width(sum(block.width for block in self.blocks), "--action-features")


def _columns(encoders: list[Encoder], blocks: list[Block]) -> list[str]:
    columns = [e.column for e in encoders] + [column for b in blocks for column in b.columns]
    return list(dict.fromkeys(columns))


def _numbers(encoders: list[Encoder], blocks: list[Block]) -> int:
    return sum(len(e.names) for e in encoders) + sum(b.actions * b.width for b in blocks)


def _typed(plan: Plan, preview: Batch) -> Batch:
    frame = preview.frame
    assert frame is not None
    typed = {c: encoder.typed(cells(frame, c)) for c, encoder in plan.encoders.items()}
    ids = {column: cells(frame, column) for column in plan.id_columns}
    return replace(preview, frame=pl.DataFrame(typed | ids))
