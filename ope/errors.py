"""What bad input raises. Every message gives the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class OpeError(Exception):
    """The input cannot be evaluated as given."""


class LogError(OpeError):
    """A log cannot be read, or holds a value that cannot be right."""


class PolicyError(OpeError):
    """A policy is unknown, badly specified, or broke the protocol."""


class SettingError(OpeError):
    """An option has a value that makes no sense, alone or with another."""


class LimitError(OpeError):
    """The job is past a stated limit."""


def listing(names: Iterable[object], most: int = 12, between: str = ", ") -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return between.join(x if len(x) <= 200 else f"{x[:60]}…" for x in texts[:most]) + more


def suggestion(typed: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest name, with a space before it, or nothing."""
    nearest = get_close_matches(typed, [name for name in names if len(name) <= 200], n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
