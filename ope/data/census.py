"""The one pass over every row: it refuses bad ones, and gathers what is known of the whole log."""

import re
from collections import Counter

import numpy as np
import polars as pl

from ope.data.decoder import Decoder, Fault, Piece, too_many_segments
from ope.data.names import natural_key
from ope.data.roles import flag
from ope.data.values import blank
from ope.errors import LogError
from ope.limits import MAX_ACTIONS, MAX_SEGMENTS
from ope.numerics.arrays import Codes, Counts, Floats
from ope.numerics.compiled import kernel

NO_SEGMENT = "(missing)"
_TOTAL = re.compile(r"(grand |sub ?)?(totals?|sum)\s*:?", re.IGNORECASE)
_FOOTER = "If it is a totals row, leave it out with --skip-footer 1."
_MANY = 20  # bad rows; so many follow some convention, and dropping them would bias the rest
_NEVER = np.iinfo(np.int64).max


class Census:
    """Facts about the valid rows of the pieces added so far."""

    def __init__(self, decoder: Decoder, drop_invalid: bool) -> None:
        self._decoder, self._drop_invalid = decoder, drop_invalid
        self.rows = 0
        self.low = dict.fromkeys(("reward", "propensity", "weight", "time"), np.inf)
        self.high = dict.fromkeys(self.low, -np.inf)
        self.binary = True
        self._rises = self._falls = False
        self._last_time = np.nan
        self._dropped: Counter[str] = Counter()
        self._first_dropped = ""
        # Where each code first appears, going down the file and going up it.
        self._logged = np.full((2, MAX_ACTIONS), _NEVER)
        self._offered = np.full((2, MAX_ACTIONS), _NEVER)
        self._segments = np.zeros(MAX_SEGMENTS + 1, np.bool_)  # code −1, no label, is the last

    def add(self, piece: Piece, faults: list[Fault], frame: pl.DataFrame) -> None:
        if faults:
            self._reject(piece, faults, frame)
        if not len(piece):
            return
        kept = slice(None) if piece.kept is None else piece.kept
        arrays = {name: values[kept] for name, values in piece.arrays.items()}
        for name in self.low.keys() & arrays.keys():
            self.low[name] = min(self.low[name], float(arrays[name].min()))
            self.high[name] = max(self.high[name], float(arrays[name].max()))
        self.binary = self.binary and _is_binary(arrays["reward"])
        _mark_logged(arrays["action"], self.rows, self._logged)
        if piece.pools is not None:
            pools = piece.pools if piece.kept is None else piece.pools.take(kept)
            _mark_offered(pools.offsets, pools.codes, self.rows, self._offered)
        if "segment" in arrays:
            self._segments[arrays["segment"]] = True
        if "time" in arrays and not self._rises:
            steps = np.diff(arrays["time"], prepend=self._last_time)
            self._rises = bool((steps > 0).any())
            self._falls = self._falls or bool((steps < 0).any())
            self._last_time = arrays["time"][-1]
        self.rows += len(piece)
        if self._is_last(piece.start + len(frame) - 1):
            self._refuse_total(int(arrays["action"][-1]))

    @property
    def newest_first(self) -> bool:
        return self._falls and not self._rises

    @property
    def dropped(self) -> int:
        return self._dropped.total()

    @property
    def dropped_reason(self) -> str:
        if not self._dropped:
            return ""
        counts = ", ".join(f"{count:,} for '{column}'" for column, count in self._dropped.items())
        return f"missing or impossible values ({counts}); the first: {self._first_dropped}"

    def actions(self) -> tuple[tuple[str, ...], Codes, Codes]:
        """The labels in order, each decoder code's index among them, and their order of entry."""
        codes = self._decoder.actions.codes
        logged, offered = (seen[int(self.newest_first)] for seen in (self._logged, self._offered))
        used = np.minimum(logged, offered) < _NEVER
        names, index = _in_order({label: code for label, code in codes.items() if used[code]})
        own = [codes[name] for name in names]
        return names, index, np.lexsort((offered[own], logged[own])).astype(np.int32)

    def segments(self) -> tuple[tuple[str, ...], Codes]:
        """The labels in order, and each decoder code's index among them."""
        codes = self._decoder.segments.codes
        names, index = _in_order({name: c for name, c in codes.items() if self._segments[c]})
        if self._segments[-1]:
            names += () if NO_SEGMENT in names else (NO_SEGMENT,)
            index[-1] = names.index(NO_SEGMENT)
        if len(names) > MAX_SEGMENTS:
            raise too_many_segments(self._decoder.columns["by"])
        return names, index

    def _is_last(self, row: int) -> bool:
        return row == self._decoder.starts[-1] - 1

    def _reject(self, piece: Piece, faults: list[Fault], frame: pl.DataFrame) -> None:
        columns = self._decoder.columns
        fault = min(faults, key=lambda fault: fault.rows.argmax())
        row = int(fault.rows.argmax())
        values = frame.row(row, named=True)
        value = values[columns[fault.role]]
        shown = "empty" if value is None or value == "" else f"{value!r:.80}"
        shown = shown if isinstance(value, str | None) else f"{value!s:.80}"
        action = f" ({values[columns['action']]!r})" if fault.role == "available" else ""
        place = self._decoder.table.locate(piece.start + row)
        cause = f"'{columns[fault.role]}' is {shown} at {place}, but {fault.rule}{action}"
        if not self._drop_invalid:
            remedy = "Correct such rows, or leave them out with --drop-invalid."
            if (count := int(fault.rows.sum())) > max(_MANY, len(frame) / 5):
                advice = _convention(fault.role, value)
                remedy = f"{count:,} of the {len(frame):,} rows around it fail too. {advice}"
            if fault.role == "time":
                remedy += " To do without times, pass --time none."
            if self._is_last(piece.start + row):
                remedy = f"That is the last row. {_FOOTER} {remedy}"
            raise LogError(f"Column {cause}. {remedy}")
        self._first_dropped = self._first_dropped or cause
        counted = np.zeros(len(frame), np.bool_)
        for fault in faults:
            if count := int((fault.rows & ~counted).sum()):
                self._dropped[columns[fault.role]] += count
            counted |= fault.rows

    def _refuse_total(self, code: int) -> None:
        """A totals row can pass every check, as an action called Total that was taken once."""
        label = list(self._decoder.actions.codes)[code]
        if self._logged[0, code] == self.rows - 1 and _TOTAL.fullmatch(label):
            place = self._decoder.table.locate(self._decoder.starts[-1] - 1)
            raise LogError(f"The last row, {place}, is alone in its action, '{label}'. {_FOOTER}")


def _convention(role: str, value: object) -> str:
    """What to do with a column that is written another way."""
    if role == "reward" and blank(pl.Series([value]))[0]:
        return "If such a cell means no reward, make it 0: in --sql, use coalesce(column, 0)."
    if role == "propensity" and isinstance(value, int | float) and 1 < value <= 100:
        return "If they are percentages, divide them by 100, in the log or with --sql."
    return f"Name another column with {flag(role)}, or translate this one's values with --sql."


def _in_order(codes: dict[str, int]) -> tuple[tuple[str, ...], Codes]:
    """The index has a spare last entry, where code −1 lands."""
    names = tuple(sorted(codes, key=natural_key))
    index = np.full(max(codes.values(), default=-1) + 2, -1, np.int32)
    index[[codes[name] for name in names]] = np.arange(len(names))
    return names, index


def _is_binary(reward: Floats) -> bool:
    return np.count_nonzero(reward == 0) + np.count_nonzero(reward == 1) == len(reward)


@kernel
def _mark_logged(action: Codes, start: int, seen: Counts) -> None:
    down, up = seen[0], seen[1]
    for i in range(len(action)):
        code = np.uint32(action[i])
        if down[code] == _NEVER:
            down[code] = start + i
        up[code] = -(start + i)


@kernel
def _mark_offered(offsets: Counts, codes: Codes, start: int, seen: Counts) -> None:
    for row in range(len(offsets) - 1):
        for place, code in enumerate(codes[offsets[row] : offsets[row + 1]]):
            if code >= 0:
                seen[0, code] = min(seen[0, code], (start + row) * MAX_ACTIONS + place)
                seen[1, code] = min(seen[1, code], -(start + row) * MAX_ACTIONS + place)
