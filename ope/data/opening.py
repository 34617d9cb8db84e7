"""A source becomes a Log."""

from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ope.data.action_table import ActionTable, read_action_table
from ope.data.decoder import Piece
from ope.data.features import Features, Findings
from ope.data.labels import spellings
from ope.data.log import Log
from ope.data.roles import is_none, resolve, role_columns
from ope.data.scratch import Shelf
from ope.data.store import Store
from ope.data.times import span
from ope.errors import LimitError, LogError, listing
from ope.io.opening import open_source
from ope.limits import MAX_WEIGHT
from ope.settings.columns import LogOptions

MEMORY_BYTES = 400 * 2**20  # of decoded rows; more than that go to a scratch file
_MANY_ACTIONS = 200


def open_log(source: Any, options: LogOptions, seed: int = 0) -> Log:
    """Find the columns and check every row. The seed decides the groups and the samples."""
    # A log is sent to workers, so it keeps none of a subclass's settings, such as a Dask client.
    options = LogOptions(**{each.name: getattr(options, each.name) for each in fields(LogOptions)})
    with ExitStack() as on_failure:
        table = open_source(source, options)
        on_failure.callback(table.close)
        if not sum(table.part_rows):
            raise LogError(f"{table.name} has no rows. Check the export, or the query.")
        options, notes = resolve(table, options)
        # Holding a small share of a long log would save little, and later stages need the room.
        fits = 8 * len(role_columns(options)) * sum(table.part_rows) <= MEMORY_BYTES
        shelf = on_failure.enter_context(Shelf[Piece](MEMORY_BYTES if fits else 0))
        store = Store(table, options, seed, shelf)
        _check_whole(store, options)
        log = _log(store, options, [*table.notes, *notes])
        on_failure.pop_all()
    return log


def _check_whole(store: Store, options: LogOptions) -> None:
    name, census = store.table.name, store.census
    if not store.rows:
        raise LogError(f"No row of {name} is valid: {census.dropped_reason}. Correct the log.")
    if len(store.actions) < 2:
        raise LogError(
            f"Every row of {name} has the same action, '{store.actions[0]}', so it cannot say "
            f"what another would earn. Is '{options.action}' the right column for --action?"
        )
    shared = options.available, options.action_table, options.action_features
    if len(store.actions) > max(0.9 * store.rows, _MANY_ACTIONS) and all(x is None for x in shared):
        raise LimitError(
            f"Column '{options.action}' has {len(store.actions):,} different values in "
            f"{store.rows:,} rows, so it looks like an id. Name the action with --action."
        )
    if options.weight and census.high["weight"] < 1 / MAX_WEIGHT:
        raise LogError(
            f"Every weight in '{options.weight}' is 0, or next to it. Name another with --weight."
        )


def _log(store: Store, options: LogOptions, notes: list[str]) -> Log:
    census = store.census
    side = ActionTable(np.empty((len(store.actions), 0)))
    if is_none(options.action_table):
        options = replace(options, action_table=None)
    if options.action_table is not None:
        side = read_action_table(options.action_table, str(options.action), store.actions)
    features = Features(Findings(store, options))
    if options.features is not None or options.action_features is not None:
        features.check_limits()  # so that a mistake in what was named is refused now
    if census.newest_first:
        notes.append("The newest rows come first, so the log is read from its end.")
    notes += _alike("actions", store.actions) + _alike("segments", store.segments)
    least = float(np.fmin(census.low["propensity"], store.constant_propensity))
    return Log(
        name=store.table.name,
        rows=store.rows,
        parts=len(store.table.part_rows),
        options=options,
        actions=store.actions,
        first_seen=store.first_seen,
        reward_min=census.low["reward"],
        reward_max=census.high["reward"],
        binary=bool(census.binary),
        has_propensity=least <= 1,
        min_propensity=least if least <= 1 else np.nan,
        timed=options.time is not None,
        newest_first=census.newest_first,
        has_available=options.available is not None,
        has_reward_time=options.reward_time is not None,
        weighted=census.low["weight"] < census.high["weight"],
        segments=store.segments,
        dropped=census.dropped,
        dropped_reason=census.dropped_reason,
        features_named=options.features is not None,
        action_table=side.features,
        action_columns=side.columns,
        _store=store,
        _features=features,
        _roles=_role_readings(store, options),
        _notes=(*notes, *side.notes),
    )


def _alike(kind: str, names: tuple[str, ...]) -> list[str]:
    """Case can tell two ids apart, so these are never merged."""
    alike = [each for each in spellings(names) if len(each) > 1]
    note = (
        "The {} {} differ only in letter case or spelling, and are kept apart. "
        "If they are the same, correct the log, or use --sql with lower()."
    )
    return [note.format(kind, listing(map(repr, each))) for each in alike[:1]]


def _role_readings(store: Store, options: LogOptions) -> dict[str, tuple[str, str]]:
    census = store.census
    details = {name: f"{census.low[name]:.6g} to {census.high[name]:.6g}" for name in census.low}
    if census.binary:
        details["reward"] = "0 or 1"
    details["reward"] += "; a cost, so lower is better" * bool(options.cost)
    details |= {
        "action": f"{len(store.actions):,} actions: {listing(store.actions, 5)}",
        "by": f"{len(store.segments)} segments: {listing(store.segments, 5)}",
        "time": span(census.low["time"], census.high["time"])
        + ", newest first" * census.newest_first,
        "reward_time": "when the reward became known",
        "available": "the actions on offer",
        "unit": "rows that share it count as one",
    }
    roles = reversed(role_columns(options).items())  # a column with two roles shows the first
    return {column: (role.replace("_", " "), details[role]) for role, column in roles}
