from pathlib import Path

import polars as pl


def test_plan_takes_the_config_of_an_evaluation(cli):
    Path("ship.toml").write_text(
        'policies = ["fixed:action=a", "fixed:action=b", "ucb1"]\ncandidate = "fixed:action=a"\n'
        'against = "fixed:action=b"\nrequire_lift = "5%"\n'
    )
    line = "plan logs.csv --config ship.toml --lift 10% --explore '0.05|0.2' --jobs 1"
    document = cli(f"{line} --format json -o plan.csv").document
    assert (document["candidate"], document["against"]) == ("fixed:action=a", "fixed:action=b")
    assert pl.read_csv("plan.csv")["explore"].to_list() == [None, 0.05, 0.2]
    text = " ".join(cli(line).out.split())
    assert f"about {document['plans'][0]['rows']:,} rows" in text
    assert "leaves out --require-lift" in text
    cli(f"{line} -o logs.csv").refuses("logs.csv")


def test_compare_reads_reports_and_never_writes_over_them(cli):
    assert cli("evaluate logs.csv -p fixed:action=a -o old.json --jobs 1").status == 0
    document = cli("compare old.json old.json --format json").document
    assert [(x["policy"], x["difference"]) for x in document["changes"]] == [("fixed:action=a", 0)]
    status, out, err = cli("compare old.json old.json --format csv")
    assert (status, len(out.splitlines()), "overlap" in err) == (0, 2, True)
    cli("compare old.json old.json -o old.json").refuses("old.json")
    cli("compare old.json logs.csv").refuses("logs.csv")


def test_plan_and_compare_write_markdown(cli):
    assert cli("evaluate logs.csv -p 'fixed:action=a,label=<b>' -o r.json --jobs 1").status == 0
    plan = "plan logs.csv -p 'fixed:action=a,label=<b>' --lift 10% --jobs 1"
    for line, head in ((plan, "| logger | rows |"), ("compare r.json r.json", "| policy | old |")):
        text = cli(f"{line} --format markdown -o x.md").out
        assert text == Path("x.md").read_text("utf-8")
        assert text.startswith("## ")
        assert head in text
        assert "&lt;b&gt;" in text
