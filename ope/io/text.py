"""A file, compressed or not, as blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from ope.errors import LimitError, LogError
from ope.settings.files import FileOptions

BLOCK_BYTES = 16 * 2**20
MAX_LINE_CHARS = 256 * 2**20
CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
FILLER = ' \t,;|"'  # a line of nothing else is an empty row


@dataclass(frozen=True)
class Block:
    """Lines that each end in a line feed."""

    line: int  # the number of the first, from 1
    text: str

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number."""
        return enumerate(self.text.split("\n")[:-1], self.line)


def open_bytes(path: Path) -> BinaryIO:
    """The file's content, decompressed. The name is not trusted: browsers unpack downloads."""
    with path.open("rb") as file:
        head = file.read(8)
    for magic, codec in CODECS.items():
        if head.startswith(magic):
            import pyarrow as pa

            return pa.input_stream(str(path), compression=codec)
    return path.open("rb")


def blocks(path: Path, options: FileOptions, size: int | None = None) -> Iterator[Block]:
    """The lines that --skip-rows and --skip-footer leave."""
    line, skip, rest = 1, options.skip_rows or 0, ""
    for piece in _decoded(path, options.encoding, size or BLOCK_BYTES):
        rest += piece
        while line <= skip and "\n" in rest:
            *gone, rest = rest.split("\n", min(skip - line + 1, len(rest)))
            line += len(gone)
        end = _footer_start(rest, options.skip_footer or 0)
        if end:
            yield Block(line, rest[:end])
            line, rest = line + rest.count("\n", 0, end), rest[end:]
        if len(rest) > MAX_LINE_CHARS:
            raise LimitError(
                f"Line {line:,} of {path} is over {MAX_LINE_CHARS // 2**20} MB long. "
                "Write one row to a line."
            )


def _footer_start(text: str, rows: int) -> int:
    """Where the whole lines end, less the last `rows` that hold something."""
    end = text.rfind("\n") + 1
    while rows and end:
        start = text.rfind("\n", 0, end - 1) + 1
        rows -= bool(text[start : end - 1].strip(FILLER))
        end = start
    return end


def _decoded(path: Path, encoding: str | None, size: int) -> Iterator[str]:
    """Pieces of text with line feeds for line ends, and one after the last line."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    decoder = None
    with open_bytes(path) as file:
        data = file.read(size)
        while data:
            following = file.read(size)
            # ASCII reads the same in each encoding, so the choice waits for other bytes.
            if decoder is None and (encoding or not data.isascii()):
                encoding = encoding or _encoding(data + following[: 2**16], not following)
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(data, not following) if decoder else data.decode()
            except UnicodeError as error:
                raise LogError(
                    f"{path} is not valid {encoding} text. Name its encoding with --encoding, "
                    "or export it again if it is damaged."
                ) from error
            text = newlines.decode(text.replace("\ufeff", ""), not following)
            yield text if following or text.endswith("\n") else text + "\n"
            data = following


def _encoding(sample: bytes, whole: bool) -> str:
    # An even length beside a line feed cuts no character in UTF-8 or UTF-16.
    end = len(sample) if whole else (sample.rfind(b"\n") + 1) // 2 * 2
    matches = charset_normalizer.from_bytes(
        sample[: end or None], cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=ENCODINGS.index, default="utf_8")
