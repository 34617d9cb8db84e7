"""Arrow IPC files (Feather) and streams, as frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa

from ope.io.failures import DAMAGED, POLARS_ERRORS, reading
from ope.io.schemas import frame_rows
from ope.io.text import open_bytes

ARROW_ERRORS = (pa.ArrowException, UnicodeError)  # the latter over names, of columns or of files


def read_ipc(path: Path) -> Iterator[pl.DataFrame]:
    """The file's batches."""
    with reading(path, *ARROW_ERRORS), open_bytes(path) as head, open_bytes(path) as file:
        if head.read(6) == b"ARROW1":
            reader = pa.ipc.open_file(file if file.seekable() else file.read())
            yield from gathered(map(reader.get_batch, range(reader.num_record_batches)), path)
        else:
            yield from gathered(pa.ipc.open_stream(file), path)


def gathered(
    batches: Iterable[pa.RecordBatch], name: object, remedy: str = DAMAGED
) -> Iterator[pl.DataFrame]:
    """Small batches joined into frames that are worth a pass."""
    held, rows = [], 0
    for batch in batches:
        held.append(checked_frame(batch, name, remedy))
        rows += batch.num_rows
        if rows >= frame_rows(held[0].dtypes) // 2:
            yield pl.concat(held, rechunk=True)
            held, rows = [], 0
    if held:
        yield pl.concat(held, rechunk=True)


def checked_frame(batch: pa.RecordBatch, name: object, remedy: str = DAMAGED) -> pl.DataFrame:
    """polars trusts the offsets and names it is given, and a damaged file's may be anything."""
    with reading(name, *ARROW_ERRORS, *POLARS_ERRORS, remedy=remedy):
        batch.validate(full=True)
        _decode_names(batch.schema)
        return pl.DataFrame(batch.replace_schema_metadata(None))


def _decode_names(fields: Iterable[pa.Field]) -> None:
    """Each name raises as it is read, if it is not UTF-8."""
    for field in fields:
        _ = field.name, getattr(field.type, "tz", None)
        _ = [text.decode() for pair in (field.metadata or {}).items() for text in pair]
        _decode_names(map(field.type.field, range(field.type.num_fields)))
