"""Whatever the bytes, the outcome is a log or an OpeError."""

import gzip
import io
import json
from contextlib import suppress

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ope.data import open_log
from ope.errors import LogError, OpeError
from ope.settings.columns import LogOptions

FRAME = pl.DataFrame(
    {
        "action": ["a", "b", "c"] * 10,
        "reward": [0, 1] * 15,
        "propensity": [0.25] * 30,
        "x": [n / 7 for n in range(30)],
    }
)
DECISION = {"_label_cost": 1, "_label_probability": 0.5, "_labelIndex": 1, "a": [2, 1]}
DECISION["c"] = {"u": [{"f": "x"}], "_multi": [{"v": [1, 2]}, {"v": [3, 4]}]}


def written(method):
    sink = io.BytesIO()
    getattr(FRAME, method)(sink)
    return sink.getvalue()


CSV = written("write_csv")
SEALED = {
    "log.parquet": written("write_parquet"),
    "log.arrow": written("write_ipc"),
    "log.xlsx": written("write_excel"),
    "log.json": written("write_json"),
    "log.csv.gz": gzip.compress(CSV, mtime=0),
    "log.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
}
TEXT = {
    "log.csv": CSV,
    "log.tsv": CSV.decode().replace(",", "\t").replace(".", ",").encode("utf-16"),
    "log.jsonl": written("write_ndjson"),
    "log.vw": b"1:0:0.5 |n a:2 b\n2:1:0.5 't| c\n" * 3,
    "log.dat": b"shared |u a\n|a x:1\n0:1:0.5 |a x:2\n\n" * 3,
    "log.dsjson": (json.dumps(DECISION) + "\n").encode() * 3,
    "log.r6": b"10 7 0 |user 1:1 2:0.5 |7 1:1 |8 1:0.5\n" * 3,
}
FILES = SEALED | TEXT | {"log.arrows": written("write_ipc_stream")}
PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t ",;:|{}[]-.09e'),
    b"null",
    b"9" * 30,
    b"\\ud800",
]


def use(path, **options):
    with open_log(path, LogOptions(**options)) as log:
        return sum(len(batch) for batch in log.batches(context=True))


@pytest.mark.parametrize("name", FILES)
def test_the_undamaged_files_are_logs(write, name):
    assert use(write(FILES[name], name)) in (3, 6, 30)


@pytest.mark.parametrize("name", SEALED)
@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6, 0.99])
def test_a_file_that_is_cut_short_is_refused(write, name, share):
    with pytest.raises(LogError):
        use(write(FILES[name][: int(share * len(FILES[name]))], name))


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_a_damaged_file_gives_a_log_or_an_error(tmp_path_factory, name, data):
    content = bytearray(FILES[name])
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        piece = data.draw(st.sampled_from(PIECES) | st.binary(max_size=4))
        length = data.draw(st.sampled_from([len(piece), len(piece), 0, 20, len(content)]))
        content[start : start + length] = piece
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    with suppress(OpeError):
        assert use(path) > 0


@pytest.mark.parametrize("kind", ["csv", "json", "vw", "vw-adf", "dsjson", "r6"])
@given(st.lists(st.sampled_from([*PIECES, b"user", b"shared", b"1:0:0.5", b'{"c":', b"action"])))
def test_any_text_gives_a_log_or_an_error(tmp_path_factory, kind, pieces):
    path = tmp_path_factory.getbasetemp() / "noise"
    path.write_bytes(b"".join(pieces))
    with suppress(OpeError):
        assert use(path, input_format=kind) > 0


def test_a_name_that_is_not_text_causes_no_panic(write, capfd):
    with pytest.raises(LogError, match="utf-8"):
        use(write(FILES["log.arrows"].replace(b"reward", b"rew\xffrd"), "log.arrows"))
    assert not capfd.readouterr().err
