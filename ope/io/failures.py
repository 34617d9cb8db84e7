"""What a library raises over a bad file becomes a LogError."""

from collections.abc import Iterator
from contextlib import contextmanager

from polars.exceptions import PanicException, PolarsError

from ope.errors import LogError

DAMAGED = "If it is damaged or cut short, export it again."
POLARS_ERRORS = (PolarsError, PanicException)


@contextmanager
def reading(name: object, *errors: type[BaseException], remedy: str = DAMAGED) -> Iterator[None]:
    """Around a library's call, with the types that it raises. The system's are always caught."""
    caught: tuple[type[BaseException], ...] = (OSError, *errors)
    try:
        yield
    except MemoryError as error:  # a damaged length asks for any amount
        raise unreadable(name, "it needs more memory than is free", remedy) from error
    except (FileNotFoundError, PermissionError) as error:
        raise LogError(f"Cannot read {name}: {error.strerror or error}.") from error
    except caught as error:
        words = str(error).strip().split("\n\n")[0].split() or [type(error).__name__]
        raise unreadable(name, excerpt(" ".join(words), 300), remedy) from error


def unreadable(name: object, cause: str, remedy: str = DAMAGED) -> LogError:
    """The error for a source that cannot be read at all."""
    stop = "" if cause.endswith((".", "?", "!")) else "."
    return LogError(f"Cannot read {name}: {cause}{stop} {remedy}")


def excerpt(text: str, most: int = 60) -> str:
    """A file's own text, made short and safe for a message."""
    shown = "".join(char if char.isprintable() else " " for char in text[:most])
    return shown + ("…" if len(text) > most else "")
