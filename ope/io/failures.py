"""Whatever a library raises over a bad file becomes a LogError."""

from collections.abc import Iterator
from contextlib import contextmanager

from polars.exceptions import PanicException

from ope.errors import LogError, OpeError

DAMAGED = "If it is damaged or cut short, export it again."


@contextmanager
def reading(name: object, remedy: str = DAMAGED) -> Iterator[None]:
    """Decoders raise almost any type on damaged bytes, so no narrower net will do."""
    try:
        yield
    except OpeError:
        raise
    except MemoryError as error:  # a damaged length asks for any amount
        raise LogError(
            f"Cannot read {name}: it needs more memory than is free. {remedy}"
        ) from error
    except (FileNotFoundError, PermissionError) as error:
        raise LogError(f"Cannot read {name}: {error.strerror or error}.") from error
    except (Exception, PanicException) as error:
        lines = str(error).strip().split("\n\n")[0].split() or [type(error).__name__]
        cause = excerpt(" ".join(lines), 300)
        stop = "" if cause.endswith((".", "?", "!")) else "."
        raise LogError(f"Cannot read {name}: {cause}{stop} {remedy}") from error


def excerpt(text: str, most: int = 60) -> str:
    """A file's own text, made short and safe for a message."""
    shown = "".join(char if char.isprintable() else " " for char in text[:most])
    return shown + ("…" if len(text) > most else "")
