"""Which columns are features, and of what kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ope.data.action_features import Block, guess_blocks, named_blocks
from ope.data.batch import Batch
from ope.data.encoders import Category, Encoder, Instant
from ope.data.kinds import CONSTANT, ID, choose_encoder, guess_encoder, named_like_id
from ope.data.names import find_columns, is_glob, is_index, split_patterns, usual_columns
from ope.data.roles import is_none, pool_columns, role_columns
from ope.data.sampling import preview_positions
from ope.data.store import Store
from ope.data.times import find_clock, spells_dates
from ope.data.values import cells, flatten, holds_lists, is_list, is_scalar, is_text
from ope.errors import LimitError, LogError, SettingError
from ope.limits import MAX_FEATURES
from ope.numerics.arrays import Counts
from ope.settings.columns import LogOptions


@dataclass(frozen=True)
class Plan:
    """Its encoders and blocks have seen no rows: a full pass works on copies of them."""

    encoders: dict[str, Encoder]
    blocks: list[Block]
    left_out: dict[str, str]
    id_columns: tuple[str, ...]
    details: dict[str, str]  # what the preview says of each feature
    numbers_per_row: int  # which settled the length of the preview


def make_plan(store: Store, options: LogOptions) -> tuple[Plan, Batch]:
    """The plan, and the preview that it was made from, with its columns as in the source."""
    schema = store.table.schema
    # Breaking a result down by a column must not change the result.
    taken = {column for role, column in role_columns(options).items() if role != "by"}
    free = [column for column in schema if column not in taken]
    blocks: list[Block] = []
    if options.action_features is not None and not is_none(options.action_features):
        blocks, claimed = named_blocks(store, options.action_features, free)
        free = [column for column in free if column not in claimed]

    named = None if options.features is None else _named_features(options, schema.names(), free)
    if named is None:
        candidates = [column for column in free if not is_index(column)]
    else:
        check_width(len(named), "--features")
        candidates = named + [c for c in free if c not in named and _could_be_id(c, schema[c])]
    width = _numbers_per_row(store, candidates)
    preview = gather(store, candidates, preview_positions(store, width))
    assert preview.frame is not None

    left_out: dict[str, str] = {}
    if named is None:
        for role in ("action", "reward", "propensity"):
            left_out |= dict.fromkeys(usual_columns(role, free), f"named like the {role}")
        left_out |= dict.fromkeys(pool_columns(schema, free), "named like the available actions")
        if options.action_features is None:
            blocks, refused = guess_blocks(preview.frame, preview.action, store.actions)
            left_out |= refused
    used = {column for block in blocks for column in block.columns}

    encoders, ids = {}, []
    for column in candidates:
        if column in used or column in left_out:
            continue
        series = cells(preview.frame, column)
        if named is not None and column in named:
            encoders[column] = _insist(store, options, column, series)
            continue
        verdict = guess_encoder(column, series)
        if verdict == ID:
            ids.append(column)
        if named is not None:
            continue
        if verdict == CONSTANT and len(preview) < store.rows and _varies(store, column, series):
            verdict = choose_encoder(column, series)
        if isinstance(verdict, str):
            left_out[column] = verdict
        else:
            encoders[column] = verdict
    details = {c: _first_look(encoder, cells(preview.frame, c)) for c, encoder in encoders.items()}
    return Plan(encoders, blocks, left_out, tuple(ids), details, width), preview


def gather(store: Store, columns: Sequence[str], positions: Counts) -> Batch:
    read = store.read(columns, positions=positions)
    return in_row_order([replace(stored.batch, frame=stored.frame) for stored in read])


def in_row_order(batches: Sequence[Batch]) -> Batch:
    """One batch, the same whichever way up the file is."""
    batch = Batch.join(batches)
    if batch.row[0] <= batch.row[-1]:
        return batch
    backwards = np.arange(len(batch))[::-1]
    if batch.frame is None or batch.frame.width:
        return batch.take(backwards)
    return replace(replace(batch, frame=None).take(backwards), frame=batch.frame)


def check_width(features: int, flag: str) -> None:
    if features > MAX_FEATURES:
        raise LimitError(
            f"The log has at least {features:,} features once they are encoded, and the limit "
            f"is {MAX_FEATURES:,}. Name fewer with {flag}."
        )


def _named_features(options: LogOptions, columns: list[str], free: list[str]) -> list[str]:
    """A glob passes over the columns that have another role."""
    assert options.features is not None
    patterns = split_patterns(options.features, columns)
    if len(patterns) == 1 and is_none(patterns[0]):
        return []
    named = []
    for pattern in patterns:
        among = [c for c in free if not is_index(c)] if is_glob(pattern, columns) else columns
        named += find_columns([pattern], among, "--features")
    for role in ("action", "reward"):
        if (column := getattr(options, role)) in named:
            raise SettingError(
                f"'{column}' is the {role}, which a policy cannot know before it acts. "
                "Take it out of --features."
            )
    return list(dict.fromkeys(named))


def _insist(store: Store, options: LogOptions, column: str, series: pl.Series) -> Encoder:
    """The encoder of a feature that the user named."""
    encoder = choose_encoder(column, series)
    if isinstance(encoder, str):
        raise LogError(f"Column '{column}' cannot be a feature: {encoder}. Change --features.")
    if is_text(series.dtype) and spells_dates(series):
        read = (cells(frame, column) for frame in store.table.frames([column]))
        return Instant(column, find_clock(column, read, options.date_order))
    return encoder


def _could_be_id(column: str, dtype: pl.DataType) -> bool:
    """Saves reading columns that are neither features nor ids."""
    return is_scalar(dtype) and (is_text(dtype) or named_like_id(column))


def _numbers_per_row(store: Store, columns: list[str]) -> int:
    count = len(columns) + store.mask_bytes // 8
    schema = store.table.schema
    if wide := [
        column for column in columns if is_list(schema[column]) or schema[column] == pl.String
    ]:
        frame = next(store.read(wide, positions=np.arange(100))).frame
        lists = [series for column in wide if holds_lists(series := cells(frame, column))]
        count += sum(int(flatten(series)[1].max()) for series in lists)
    return count


def _varies(store: Store, column: str, seen: pl.Series) -> bool:
    """A rare flag is constant in the preview, and is a feature all the same."""
    known = seen.drop_nulls().unique()
    for stored in store.read([column]):
        values = cells(stored.frame, column).drop_nulls().unique()
        known = known if len(known) else values.head(1)
        if pl.concat([known, values]).n_unique() > len(known):
            return True
    return False


def _first_look(encoder: Encoder, series: pl.Series) -> str:
    if not isinstance(encoder, Category):
        return encoder.describe()
    trial = Category(encoder.column)
    trial.observe(series.drop_nulls())
    return trial.describe()
