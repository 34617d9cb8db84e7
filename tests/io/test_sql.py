import pickle

import duckdb
import polars as pl
import pytest

from ope.errors import LogError, SettingError
from ope.io.opening import open_source
from ope.settings.files import FileOptions


def test_impressions_are_joined_to_clicks(read, write, scratch):
    shown = write("id;arm;p\n1;007;0,5\n2;b;0,5\n3;b;0,5\n", "it's [a]/Shown.csv")
    write(pl.DataFrame({"id": [1]}), "it's a/clicks.parquet")
    clicks = write(pl.DataFrame({"id": [2]}), "it's [a]/clicks.parquet")
    query = "SELECT *, c.id IS NOT NULL AS click FROM shown s LEFT JOIN clicks c ON s.id = c.id"
    frame, _ = read([shown, clicks], sql=query + " /* é */ ORDER BY s.id DESC; -- newest first")
    assert frame["arm", "p", "click"].rows() == [
        ("b", 0.5, False),
        ("b", 0.5, True),
        ("007", 0.5, False),
    ]
    assert not list(scratch.iterdir())


def test_what_views_are_called(read, write, tmp_path):
    for n in (5, 10):
        write(pl.DataFrame({"n": [n]}), f"shown/day={n}/part-0.parquet")
        write(f"n\n{n}\n", f"clicks-{n}.csv")
    odd = write("n\n5\n10\n", 'say "hi".csv')
    for source, name in [
        (tmp_path / "shown", "shown"),
        (f"{tmp_path}/shown/*/*.parquet", "shown"),
        (f"{tmp_path}/shown/day=*/part-*.parquet", "shown"),
        (f"{tmp_path}/clicks-*.csv", "clicks"),
        (sorted(tmp_path.glob("clicks-*.csv")), "log"),
        (odd, '"say ""hi"""'),
        (odd, "log"),
        (pl.DataFrame({"n": [5, 10]}), "log"),
    ]:
        assert read(source, sql=f"SELECT n FROM {name}")[0]["n"].to_list() == [5, 10], source


def test_a_database_is_only_read(read, tmp_path):
    path = tmp_path / "it's.duckdb"
    with duckdb.connect(path) as db:
        db.execute("CREATE TABLE events AS SELECT range AS n FROM range(3)")
    before = path.read_bytes()
    assert read(path, sql="FROM events")[0]["n"].to_list() == [0, 1, 2]
    with pytest.raises(LogError, match="--sql"):
        read(path)
    for query in ("DELETE FROM events", "SELECT 1; SELECT 2", ""):
        with pytest.raises(SettingError, match="one SELECT"):
            read(path, sql=query)
    assert path.read_bytes() == before


def test_mistakes_in_a_query(read, write):
    path = write("n\n1\n", "shown.csv")
    for query, message in [
        ("SELEC n", "syntax error"),
        ("FROM clicks", 'tables are "log", "shown"'),
        ("SELECT INTERVAL 1 DAY AS wait", "epoch"),
        ("SELECT [INTERVAL 1 DAY] AS waits", "Correct --sql"),
        ("FROM shown WHERE n > 1", "no rows"),
    ]:
        with pytest.raises(LogError, match=message):
            read(path, sql=query)


def test_a_relation_whose_connection_is_closed_is_refused(read):
    with duckdb.connect() as db:
        relation = db.sql("SELECT 1 AS n")
    with pytest.raises(LogError, match="already been closed"):
        read(relation)


def test_extensions_are_never_fetched(read):
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert read(None, sql=query)[0]["value"].to_list() == ["false", "false"]


def test_a_worker_gets_the_same_rows_in_the_same_order():
    query = (
        "SELECT range % 100000 AS n, count(*) FROM range(400000) WHERE random() < 0.2 GROUP BY 1"
    )
    table = open_source([], FileOptions(sql=query))
    recipe = pickle.dumps(table)
    assert len(recipe) < 5000
    copy = pickle.loads(recipe)
    assert copy.collect(copy.scan()).equals(table.collect(table.scan()))
