"""How an option is declared once, for Python, the command line and the config file."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Flag:
    """An option as the command line shows it."""

    help: str
    panel: str
    metavar: str | None = None
    kind: type = str  # what the command line parses; Python may pass richer values
    names: tuple[str, ...] = ()  # where they are not just the keyword with hyphens
    repeatable: bool = False


def option(default: Any, *args: Any, **kwargs: Any) -> Any:
    """A dataclass field that carries its `Flag`."""
    return field(default=default, metadata={"flag": Flag(*args, **kwargs)})
