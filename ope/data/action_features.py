"""Features that each row gives for each action."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ope.data.encoders import Moments, imputed
from ope.data.kinds import are_numbers
from ope.data.names import find_columns, is_glob, quoted, split_patterns, words
from ope.data.store import SourceRows, Store
from ope.data.values import cells, flatten, holds_lists, is_list, numbers
from ope.errors import LogError
from ope.limits import MAX_FEATURES
from ope.numerics.arrays import Codes, Floats

FLAG = "--action-features"
_ABOUT_ACTIONS = {"action", "arm", "item", "article", "product", "ad", "offer", "affinity"}
_NOT_FEATURES = {"p", "pi", "prob", "probs", "proba", "probability", "propensity", "pscore"}
_NOT_FEATURES |= {"reward", "click", "outcome", "policy", "target"}


class Block:
    """Columns that hold `width` numbers for each action in turn."""

    center: Floats
    scale: Floats
    missing = 0

    def __init__(self, name: str, columns: Sequence[str], actions: int, width: int) -> None:
        self.name, self.columns, self.actions = name, tuple(columns), actions
        self.width = width
        self._moments = Moments(width)

    def observe(self, stored: SourceRows) -> None:
        values, available = self._values(stored), stored.batch.available
        offered = values.reshape(-1, self.width) if available is None else values[available]
        self.missing += self._moments.add(offered)

    def finish(self) -> None:
        self.center, self.scale = self._moments.standard(self.name)

    def encode(self, stored: SourceRows) -> Floats:
        """Rows × actions × width, with the mean for what is missing."""
        values = self._values(stored)
        np.copyto(values, self.center, where=~np.isfinite(values))
        return values

    def describe(self) -> str:
        return f"{self.name}, {self.width:,} for each action{imputed(self.missing)}"

    def _values(self, stored: SourceRows) -> Floats:
        return _matrix(stored.frame, self.columns).reshape(len(stored.batch), self.actions, -1)


class ListBlock(Block):
    """A list column, in the order of the row's available list or else of all the actions."""

    def _values(self, stored: SourceRows) -> Floats:
        items, counts = _numbers_in(stored, self.name)
        width, pools, given = self.width, stored.pools, counts > 0
        expected = width * _list_lengths(stored, self.actions)
        if len(odd := np.flatnonzero(given & (counts != expected))):
            raise stored.error(
                self.name,
                int(odd[0]),
                f"holds {counts[odd[0]]:,} numbers, not {expected[odd[0]]:,}: {FLAG} needs "
                f"{width:,} for each {'action' if pools is None else 'available action'}",
            )
        values = np.full((len(counts), self.actions, width), np.nan)
        if pools is None:
            values[given] = items.reshape(-1, self.actions, width)
        else:
            owners = pools.owners
            owners, codes = owners[given[owners]], pools.codes[given[owners]]
            named = codes >= 0
            values[owners[named], codes[named]] = items.reshape(-1, width)[named]
        return values


def named_blocks(
    store: Store, patterns: str | Sequence[str], free: Sequence[str]
) -> tuple[list[Block], set[str]]:
    """The blocks, and every column matched. Each glob stands alone; plain names go together."""
    patterns = split_patterns(patterns, free)
    groups = [[pattern] for pattern in patterns if is_glob(pattern, free)]
    groups.append([pattern for pattern in patterns if not is_glob(pattern, free)])
    blocks: list[Block] = []
    claimed: set[str] = set()
    for group in groups:
        columns = [column for column in find_columns(group, free, FLAG) if column not in claimed]
        claimed.update(columns)
        head = next(store.read(columns, MAX_FEATURES)).frame
        lists = [column for column in columns if holds_lists(cells(head, column))]
        for column in columns:
            _require_numbers(column, cells(head, column))
        blocks += [_list_block(store, column) for column in lists]
        if scalars := [column for column in columns if column not in lists]:
            blocks += _scalar_blocks(scalars, store.actions)
    return blocks, claimed


def _require_numbers(column: str, series: pl.Series) -> None:
    for _ in range(2):
        series = flatten(series)[0] if holds_lists(series) else series
    if not are_numbers(series):
        raise LogError(
            f"Column '{column}' does not hold numbers, which {FLAG} needs. "
            "Categories of actions go in --action-table."
        )


def _list_block(store: Store, column: str) -> Block:
    """The first row with a list says how many numbers each action has."""
    actions = len(store.actions)
    for stored in store.read([column], MAX_FEATURES):
        _, counts = _numbers_in(stored, column)
        if len(given := np.flatnonzero(counts)):
            width = counts[given[0]] // _list_lengths(stored, actions)[given[0]]
            return ListBlock(column, [column], actions, max(int(width), 1))
    raise LogError(f"Column '{column}' is empty in every row. Leave it out of {FLAG}.")


def _scalar_blocks(columns: list[str], actions: tuple[str, ...]) -> list[Block]:
    """Columns that end in the actions' labels, or else that take the actions in turn."""
    found = _families(columns, actions)
    spare = set(columns).difference(*found.values())
    stems = tuple(stem for stem in found if _about_actions(stem, actions))
    if all(column.startswith(stems) for column in spare):  # those of actions never logged
        return [Block(f"{stem}*", own, len(actions), 1) for stem, own in found.items()]
    width, left = divmod(len(columns), len(actions))
    if left:
        raise LogError(
            f"{FLAG} matches {len(columns):,} columns ({quoted(columns)}) for {len(actions):,} "
            f"actions ({quoted(actions)}). Give one column ending in each action's label, the "
            "same number of columns for each action in turn, or a list column."
        )
    return [Block(f"{columns[0]}…{columns[-1]}", columns, len(actions), width)]


def guess_blocks(
    frame: pl.DataFrame, action: Codes, actions: tuple[str, ...]
) -> tuple[list[Block], dict[str, str]]:
    """Families of columns that plainly describe the actions, and the columns to leave out."""
    numeric = [column for column in frame.columns if are_numbers(cells(frame, column))]
    blocks = []
    left_out: dict[str, str] = {}
    for stem, columns in _families(numeric, actions).items():
        if _NOT_FEATURES.intersection(words(stem)):
            left_out |= dict.fromkeys(columns, "looks like each action's probability or reward")
        elif _about_actions(stem, actions):
            values = _matrix(frame, columns)
            if not np.isfinite(values).any():
                continue
            values[np.arange(len(action)), action] = np.nan
            others = values[np.isfinite(values)]
            if len(others) and others.min() < others.max():
                blocks.append(Block(f"{stem}*", columns, len(actions), 1))
            else:
                left_out |= dict.fromkeys(columns, "varies only for the logged action, if at all")
    return blocks, left_out


def _families(columns: Sequence[str], actions: tuple[str, ...]) -> dict[str, list[str]]:
    """For each stem that every action's label follows in some column's name, those columns."""
    by_name = {column.strip().casefold(): column for column in columns}
    endings = [action.casefold() for action in actions]
    found = {}
    for name, column in by_name.items():
        stem = name.removesuffix(endings[0])
        if stem == name or (stem[-1:].isdigit() and endings[0][0].isdigit()):
            continue
        if all(stem + ending in by_name for ending in endings):
            found[column.strip()[: len(stem)]] = [by_name[stem + ending] for ending in endings]
    return found


def _about_actions(stem: str, actions: tuple[str, ...]) -> bool:
    """x0, x1, x2 beside actions 0, 1, 2 is most likely chance; price_red, price_blue is not."""
    if all(re.fullmatch(r"\d+|.", action) for action in actions):
        parts = words(stem)
        return bool(_ABOUT_ACTIONS.intersection(parts)) and parts[-1] not in ("feature", "emb")
    return not stem[-1:].isalnum()


def _matrix(frame: pl.DataFrame, columns: Sequence[str]) -> Floats:
    return np.stack([numbers(cells(frame, column)) for column in columns]).T.copy()


def _list_lengths(stored: SourceRows, actions: int) -> np.ndarray:
    return np.full(len(stored.batch), actions) if stored.pools is None else stored.pools.lengths


def _numbers_in(stored: SourceRows, column: str) -> tuple[Floats, np.ndarray]:
    """All the numbers of a list, or of a list of lists, and how many each row has."""
    items, counts = flatten(cells(stored.frame, column))
    if is_list(items.dtype):
        items, inner = flatten(items)
        owners = np.repeat(np.arange(len(counts)), counts)
        starts = (np.cumsum(counts) - counts)[owners]
        counts = np.bincount(owners, inner, len(counts)).astype(np.int64)
        if len(odd := np.flatnonzero(inner != inner[starts])):
            problem = f"holds lists of different lengths, and {FLAG} needs them equal"
            raise stored.error(column, int(owners[odd[0]]), problem)
    return numbers(items), counts
