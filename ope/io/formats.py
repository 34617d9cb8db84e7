"""What kind of file this is, told from its content."""

import re
from dataclasses import replace
from pathlib import Path

from ope.errors import LogError
from ope.io.failures import DAMAGED, reading
from ope.io.ipc import ARROW_ERRORS
from ope.io.text import blocks, open_bytes
from ope.settings.files import FileOptions

HEAD_BYTES = 2**18
MAGIC = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
}
BINARY_SUFFIXES = {".parquet", ".pq", ".arrow", ".feather", ".ipc", ".xlsx", ".duckdb"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

R6_LINE = re.compile(r"\s*\d+ \S+ \S+ \|user\b")
VW_LABEL = re.compile(r"(?m)^ *(?:\d+(?::\S+)? +)*\d+:[-+.\deE]+:[-+.\deE]+(?: [^|\n]*)?\|")
VW_START = re.compile(r"\s*(shared\b|\||\d)")
SHARED = re.compile(r"(?m)^ *shared\b[^|\n]*\|")
UNLABELLED = re.compile(r"(?m)^ *\|")


def detect(path: Path, options: FileOptions) -> str:
    """One of the formats that --input-format takes, or "duckdb", or "empty"."""
    with reading(path, *ARROW_ERRORS):
        if not path.is_file():
            raise LogError(f"{path} is not a regular file. Save the log to a file first.")
        with open_bytes(path) as file:
            head = file.read(4096)
    if not head:
        return "empty"
    if head[8:12] == b"DUCK":
        return "duckdb"
    if options.input_format:
        return options.input_format
    if head.startswith(b"PK") and path.suffix.lower() == ".zip":
        raise LogError(f"{path} is a zip archive. Unpack it first.")
    for magic, kind in MAGIC.items():
        if head.startswith(magic):
            return kind
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise LogError(
            f"{path} does not start as a {path.suffix} file does. {DAMAGED} "
            "If it is another kind of file, say which with --input-format."
        )
    first = next(blocks(path, replace(options, skip_footer=None), HEAD_BYTES), None)
    return _text_format(first.text if first else "", path)


def _text_format(text: str, path: Path) -> str:
    if text.count("\0") > max(text.count("\n"), 1) * 2:
        raise LogError(
            f"{path} is not text, or any kind of log that can be read. Export it as Parquet or "
            "CSV; if it is UTF-16 with no byte-order mark, give --encoding utf-16-le."
        )
    if re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text) or JSON_SUFFIXES & set(path.suffixes[-2:]):
        nested = re.search(r'"c"\s*:\s*\{', text) and '"_multi"' in text
        return "dsjson" if nested or '"_label_probability"' in text else "json"
    if R6_LINE.match(text):
        return "r6"
    if VW_START.match(text) and VW_LABEL.search(text):
        # In the multi-line format, blank lines divide events, and one line of each has a label.
        labels = max(len(VW_LABEL.findall(event)) for event in re.split(r"\n\s*\n", text))
        multi_line = SHARED.search(text) or (UNLABELLED.search(text) and labels == 1)
        return "vw-adf" if multi_line else "vw"
    return "csv"
