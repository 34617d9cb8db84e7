"""Vowpal Wabbit's text formats for contextual bandits."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import polars as pl

from ope.io.events import Columns, Event, FormatError, Vector, add_hashed, as_number, malformed

Lines = Iterable[tuple[int, str]]
SAMPLE_LINES = 1000
TARGET = re.compile(r"\s*\d+\s+\d+:[^\s|]+(\s+[^\s|\d]\S*)?\s*\|")
LABEL = "a label is action:cost:probability"


def vw_columns(width: int) -> Columns:
    """The columns of the text formats and of DSJSON."""
    types = {
        "action": pl.Int64,
        "cost": pl.Float64,
        "propensity": pl.Float64,
        "time": pl.String,
        "weight": pl.Float64,
        "target": pl.Int64,
    }
    roles = {"action": "action", "reward": "cost", "cost": True, "propensity": "propensity"}
    return Columns(types, roles, [f"hash_{slot}" for slot in range(width)], width)


def single_line_events(lines: Lines, path: Path, width: int) -> Iterator[Event]:
    """`action:cost:probability | features`, with a target action in front, or others beside it."""
    filled = (item for item in lines if item[1].strip())
    head = list(islice(filled, SAMPLE_LINES))
    # On one line, a target looks like a second action on offer. Only every line can tell.
    targets = all(TARGET.match(line) for _, line in head if ":" in line.partition("|")[0])
    for number, line in chain(head, filled):
        try:
            labels, context = _example(line, width)
            event = Event(number, _outcome(labels), context)
            if targets and TARGET.match(line):
                event.cells["target"] = _action(labels[0][0])
            elif len(labels) > 1:
                event.available = list(dict.fromkeys(str(_action(own[0])) for own in labels))
            for label in labels:
                if len(label) == 3:
                    event.cells["action"] = _action(label[0])
        except FormatError as error:
            raise malformed(path, number, line, error) from None
        yield event


def multi_line_events(lines: Lines, path: Path, width: int) -> Iterator[Event]:
    """A shared line, then a line for each action. The one with the label was taken."""
    for filled, group in groupby(lines, key=lambda item: bool(item[1].strip())):
        if not filled:
            continue
        event = Event(0, _outcome([]))
        vectors: list[Vector] = []
        for number, line in group:
            event.line = event.line or number
            try:
                if line.lstrip().startswith("shared"):
                    if number != event.line:
                        raise FormatError("a blank line must come before a shared line")
                    event.context = _example(line, width)[1]
                    continue
                labels, vector = _example(line, width)
                vectors.append(vector)
                if any(len(label) > 1 for label in labels):
                    if event.cells["action"] is not None:
                        raise FormatError("the event has a second label; blank lines divide events")
                    event.cells = _outcome(labels) | {"action": len(vectors)}
            except FormatError as error:
                raise malformed(path, number, line, error) from None
        event.available = [str(place + 1) for place in range(len(vectors))]
        event.action_features = vectors
        yield event


def _example(line: str, width: int) -> tuple[list[list[str]], Vector]:
    """A line's labels, each split at its colons, and its hashed features."""
    head, *spaces = line.split("|")
    if not spaces:
        raise FormatError("it has no | before its features")
    words = head.split()
    # A tag starts with a quote, or touches the bar.
    if words and (words[-1][0] == "'" or (not head[-1].isspace() and ":" not in words[-1])):
        words.pop()
    vector: Vector = {}
    for space in spaces:
        features = space.split()
        name, scale = _weighted(features.pop(0)) if space[:1].strip() else ("", 1.0)
        for place, feature in enumerate(features):
            key, value = _weighted(feature)
            add_hashed(vector, f"{name}^{key or place}", scale * value, width)
    return [word.split(":") for word in words], vector


def _weighted(word: str) -> tuple[str, float]:
    name, colon, value = word.partition(":")
    try:
        return (name, float(value)) if colon else (word, 1.0)
    except ValueError:
        return word, 1.0  # name:text is a category


def _outcome(labels: list[list[str]]) -> dict[str, Any]:
    if not labels:
        return dict.fromkeys(("action", "cost", "propensity"))
    observed = [label for label in labels if len(label) >= 3]
    if len(observed) > 1 or (not observed and any(len(label) == 2 for label in labels)):
        raise FormatError(f"it needs one label with a probability; {LABEL}")
    if not observed:
        return _outcome([])
    if len(observed[0]) > 3:
        raise FormatError(LABEL)
    cost, propensity = (as_number(word, LABEL) for word in observed[0][1:])
    return {"action": None, "cost": cost, "propensity": propensity}


def _action(word: str) -> int:
    if not (re.fullmatch("[0-9]{1,40}", word) and int(word) < 2**32):
        raise FormatError(f"'{word}' is not an action's number")
    return int(word)
