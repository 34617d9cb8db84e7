import json
import shlex
from typing import NamedTuple

import polars as pl
import pytest

from ope_cli.main import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def document(self):
        return json.loads(self.out)

    def refuses(self, *phrases):
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("Error: ")
        assert self.err.count("\n") == 1
        assert [phrase for phrase in phrases if phrase not in self.err] == []


@pytest.fixture
def log(tmp_path, monkeypatch):
    """logs.csv in the working folder: of 1,000 rows each, 'a' pays in 800 and 'b' in 200."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    reward = [int(row % 5 > 0) for row in range(1000)] + [int(row % 5 == 0) for row in range(1000)]
    frame = pl.DataFrame({"action": ["a"] * 1000 + ["b"] * 1000, "reward": reward})
    frame = frame.with_columns(propensity=0.5)
    frame.write_csv("logs.csv")
    return frame


@pytest.fixture
def cli(log, capsys):
    return lambda line: Ran(main(shlex.split(line)), *capsys.readouterr())
