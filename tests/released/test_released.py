"""Whatever release 445ea1f offered keeps working.

The files beside this one were written by that release. They stand for users' programs and saved
files, so they are never written again.
"""

import json
import re
from pathlib import Path

import polars as pl
import pytest

import ope
from ope_cli.main import main
from released import surface

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text())


def test_every_name_takes_the_arguments_that_it_took():
    now = surface.names()
    assert RELEASED["names"].keys() - now.keys() == set()
    for path, before in RELEASED["names"].items():
        placed = [each for each in before if each[1] == "POSITIONAL_OR_KEYWORD"]
        assert now[path][: len(placed)] == placed, path
        assert [each for each in before if each not in now[path]] == [], path
        added = [each for each in now[path] if each not in before]
        assert [name for name, kind, default in added if not default and "VAR" not in kind] == []


def test_every_command_takes_the_flags_that_it_took():
    assert RELEASED["flags"].items() - surface.flags().items() == set()


@pytest.mark.parametrize("verb", [ope.evaluate, ope.tune])
def test_every_keyword_is_still_known(verb):
    options = dict.fromkeys(RELEASED["keywords"]) | {"policies": ["fixed:action=a|b"], "jobs": 1}
    if verb is ope.evaluate:
        options["policies"] = ["uniform"]
    assert len(verb(surface.LOG, **options).results) == 5
    for keyword in RELEASED["keywords"]:  # None is passed over, so each is also given a value
        with pytest.raises(ope.OpeError) as refusal:
            verb("no such log", **{"policies": options["policies"], keyword: "?"})
        assert "There is no option" not in str(refusal.value)


@pytest.mark.parametrize("listing", ["policies", "estimators", "worlds"])
def test_everything_that_could_be_named_still_can(listing, capsys):
    assert main([listing]) == 0
    listed = re.findall(r"^(\S+)  +\S", capsys.readouterr().out, re.MULTILINE)
    assert set(RELEASED[listing]) - set(listed) == set()


def test_every_json_field_is_there_with_its_type(tmp_path):
    for kind, documents in surface.documents(tmp_path).items():
        now = set().union(*map(surface.json_fields, documents))
        now |= {field.partition(": ")[0] for field in now}  # a null may have gained a value
        assert set(RELEASED["fields"][kind]) - now == set()


@pytest.mark.parametrize(
    ("flags", "status"),
    [("", 0), ("--require-lift -1", 0), ("--require-lift 1", 1), ("--seed x", 2), ("--sed 1", 2)],
)
def test_exit_statuses(flags, status, tmp_path):
    surface.LOG.write_csv(log := tmp_path / "log.csv")
    assert main(["evaluate", str(log), "-p", "uniform", *flags.split()]) == status


@pytest.mark.parametrize(("stop", "status"), [(ZeroDivisionError, 3), (KeyboardInterrupt, 130)])
def test_exit_statuses_of_a_run_that_breaks_off(stop, status, monkeypatch):
    def evaluate(*_, **__):
        raise stop

    monkeypatch.setattr(ope, "evaluate", evaluate)
    assert main(["evaluate", str(HERE / "converted.parquet")]) == status


def test_a_saved_report_opens_whole(tmp_path, capsys):
    path = HERE / "report.json"
    saved = json.loads(path.read_text())
    assert ope.load_report(path).to_dict() == saved
    outputs = [tmp_path / f"again.{kind}" for kind in ("json", "csv", "parquet", "html")]
    flags = [word for output in outputs for word in ("-o", str(output))]
    assert main(["report", str(path), "--format", "table", *flags]) == 0
    assert saved["verdict"]["text"][:40] in capsys.readouterr().out
    assert json.loads(outputs[0].read_text()) == saved
    assert pl.read_parquet(outputs[2]).to_dicts() == saved["results"]


def test_a_converted_log_opens_with_its_options():
    report = ope.evaluate(HERE / "converted.parquet", ["fixed:action=a"], jobs=1).to_dict()
    assert (report["log"]["rows"], report["log"]["direction"]) == (600, "minimize")
    assert [row["segment"] for row in report["segments"]] == ["0", "1"]
    assert report["log"]["logged_value"] == pytest.approx(2 / 3)
