import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ope
from ope.errors import LogError
from ope.inspection import inspect_log

# An event is the number of its actions, the place of the one taken, its cost and probability.
EVENTS = st.lists(
    st.integers(2, 4).flatmap(
        lambda size: st.tuples(
            st.just(size), st.integers(0, size - 1), st.integers(-3, 3), st.sampled_from([0.25, 1])
        )
    ),
    min_size=2,
    max_size=6,
)
quick = settings(max_examples=10, derandomize=True, deadline=None)


def adf(head, shared=""):
    def spell(size, taken, cost, p):
        lines = (head(i, f":{cost}:{p}" * (i == taken)) + f"|a v:{i + 1}\n" for i in range(size))
        return shared + "".join(lines)

    return spell


def bare(label):
    def spell(size, taken, cost, p):
        record = {"a": {"age": 5}, "_multi": [{"v": i + 1} for i in range(size)]}
        return json.dumps(label(record, taken, cost, p))

    return spell


def own_label(label):
    def attach(record, taken, cost, p):
        record["_multi"][taken]["_label"] = label(cost, p)
        return record

    return attach


def service(first, above=""):
    def spell(size, taken, cost, p):
        ranked = sorted(range(first, size + first), key=lambda id_: id_ != taken + first)
        label = {"_label_cost": cost, "_label_probability": p, "_labelIndex": taken}
        context = {"u": {"age": 5}, "_multi": [{"v": i + 1} for i in range(size)]}
        return above + json.dumps(label | {"_label_Action": ranked[0], "a": ranked, "c": context})

    return spell


DIALECTS = {
    "shared": adf(lambda i, label: label and f"0{label} ", "shared |u age:5\n"),
    "numbered": adf(lambda i, label: f"{i + 1}{label} "),
    "named": adf(lambda i, label: f"{'pqrs'[i]}{label} "),
    "quoted tags": adf(lambda i, label: (label and f"0{label} ") + f"'t{i} "),
    "touching tags": adf(lambda i, label: (label and f"0{label} ") + f"shared_{i}"),
    "clock tags": adf(lambda i, label: (label and f"0{label} ") + "10:05:01"),
    "json": bare(
        lambda record, taken, cost, p: (
            record | {"_label_Cost": cost, "_label_PROBABILITY": p, "_labelIndex": taken}
        )
    ),
    "json text label": bare(own_label(lambda cost, p: f"0:{cost}:{p}")),
    "json label object": bare(own_label(lambda cost, p: {"Cost": cost, "Probability": p})),
    "dsjson": service(1),
    "dsjson from 0": service(0),
    "dsjson checkpoints": service(1, "[checkpoint]\n"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@quick
@given(EVENTS)
def test_every_dialect_with_lists_reads_alike(read, tmp_path_factory, dialect, events):
    path = tmp_path_factory.getbasetemp() / "dialect"
    path.write_text("".join(DIALECTS[dialect](*event) + "\n" for event in events))
    frame, _ = read(path)
    assert frame["action", "cost", "propensity"].rows() == [(a + 1, c, p) for _, a, c, p in events]
    for (size, *_), (pool, own) in zip(
        events, frame["available", "action_features"].rows(), strict=True
    ):
        assert pool == [str(place + 1) for place in range(size)]
        assert np.abs(own).sum(axis=1).tolist() == list(range(1, size + 1))
    context = np.abs(frame.select("^hash_.*$").to_numpy()).sum()
    assert context == 5 * len(events) * ("json" in dialect or dialect == "shared")


@quick
@given(
    EVENTS, st.sampled_from(["", "9:05", "9:05:01", "'2:1 ", "7", "2024-01-01T09:05:00", "1:2:3"])
)
def test_a_tag_is_no_action(read, tmp_path_factory, events, tag):
    path = tmp_path_factory.getbasetemp() / "tagged"
    path.write_text("".join(f"{a + 1}:{c}:{p} {tag}|u x\n" for _, a, c, p in events))
    frame, table = read(path)
    assert frame["action", "cost", "propensity"].rows() == [(a + 1, c, p) for _, a, c, p in events]
    assert "available" not in table.defaults


@quick
@given(st.text("01:.' |\n{}\"a", max_size=30), st.sampled_from(["vw", "vw-adf", "dsjson"]))
def test_any_text_is_read_or_refused(read, tmp_path_factory, text, kind):
    path = tmp_path_factory.getbasetemp() / "noise"
    first = service(1)(2, 0, 1, 1) if kind == "dsjson" else "1:1:1 |a x"
    path.write_text(f"{first}\n\n{text}\n")
    try:
        outcome = read(path, input_format=kind)[0]["cost"][0]
    except LogError as error:
        outcome = str(error).startswith("Line ")
    assert outcome == 1


@pytest.mark.parametrize(
    "label",
    [
        {"_label": "2:-1:0.5"},
        {"_label": {"Action": 2, "Cost": -1, "Probability": 0.5}},
        {"_label_action": 2, "_label_cost": -1, "_label_probability": 0.5},
    ],
)
def test_json_examples_with_no_list(read, write, label):
    frame, _ = read(write(json.dumps(label | {"b": {"x": 3}, "c": {"y": 4}}), "log.json"))
    assert frame["action", "cost", "propensity"].rows() == [(2, -1, 0.5)]
    assert np.abs(frame.select("^hash_.*$").to_numpy()).sum() == 7


def test_a_table_with_bars_and_clocks_is_no_vw_log(read, write):
    frame, _ = read(write("time|action|reward\n9:05:01|a|1\n", "log.txt"))
    assert frame["action", "reward"].rows() == [("a", 1)]


def test_a_lone_label_offers_every_action_of_every_file(read, write):
    files = [write("1:0:0.25 | x\n2:0:0.5 10 | x\n", "a.vw"), write("3:0:0.25 | x\n", "b.vw")]
    everything = ["1", "2", "3", "10"]
    assert read(files)[0]["available"].to_list() == [everything, ["2", "10"], everything]


def decision(ranked, **more):
    context = {"_multi": [{"v": 1}, {"v": 2}, {"v": 3}]}
    label = {"_label_cost": 0, "_label_probability": 0.5, "_labelIndex": 1}
    return json.dumps(label | {"a": ranked, "c": context} | more) + "\n"


def test_an_action_with_no_chance_was_not_on_offer(read, write):
    frame, _ = read(write(decision([2, 1, 3], p=[0.5, 0, 0.5]), "log.json"))
    assert frame["available"].to_list() == [["2", "3"]]
    assert np.abs(frame["action_features"][0].to_list()).sum(axis=1).tolist() == [2, 3]


def test_a_later_event_shows_that_places_count_from_0(read, write):
    frame, _ = read(write(decision([1, 2]) + decision([1, 0]), "log.json"))
    assert frame["available"].to_list() == [["2", "3"], ["1", "2"]]


def test_other_lines_are_counted_but_a_torn_event_is_refused(read, write):
    event = decision([2, 1])
    _, table = read(write(f"{event}[checkpoint]\n{event}done\n", "log.json"))
    assert any("2 line(s)" in note and "line 2." in note for note in table.notes)
    with pytest.raises(LogError, match=r"Line 2 .* not valid JSON"):
        read(write(event + event[:30], "torn.json"))
    with pytest.raises(LogError, match=r"Line 1 .* not a JSON object"):
        read(write(f"[{event.strip()}]", "array.json"))


def shuffled(describe, events=90):
    """Three items in a changing order, each taken as often. Only q has a cost."""
    rng, text = np.random.default_rng(0), ""
    for event in range(events):
        taken = "pqr"[event % 3]
        for item in rng.permutation(list("pqr")):
            label = f"0:{-(item == 'q')}:{1 / 3} " * int(item == taken)
            text += label + describe(item, event, rng.random()) + "\n"
        text += "\n"
    return text


@pytest.mark.parametrize(
    ("describe", "best"),
    [
        (lambda item, event, noise: f"'{item} |a x:{noise}", "q"),
        (lambda item, event, noise: f"'{event}{item} |a item_id={item} x={noise}", "q"),
        (lambda item, event, noise: f"|a id:{'pqr'.index(item)} x:{noise}", "1"),
        (lambda item, event, noise: f"|a topic={item} price:{noise}", "topic=q"),
        (lambda item, event, noise: f"|a {item} user={event}", "q"),
        (lambda item, event, noise: f"|a size:{'pqr'.index(item)} one", "size:1"),
    ],
)
def test_items_that_change_places_are_the_actions(read, write, describe, best):
    frame, _ = read(write(shuffled(lambda x, *rest: describe(str(x), *rest)), "log.vw"))
    assert frame["action"].n_unique() == 3
    assert frame.filter(cost=-1)["action"].to_list() == [best] * 30


def test_json_items_keep_their_features_when_they_move(read, write):
    def event(tags):
        context = {"_multi": [{"_tag": tag, "v": "pqr".index(tag) + 1} for tag in tags]}
        return decision([2, 3], c=context)

    frame, _ = read(write(event("pqr") + event("rpq"), "log.json"))
    assert frame["action", "available"].rows() == [("q", ["q", "r"]), ("p", ["p", "q"])]
    assert np.abs(frame["action_features"].to_list()).sum(axis=2).tolist() == [[2, 3], [1, 2]]


def test_items_that_cannot_be_told_get_a_warning(write):
    def codes(text):
        return [each["code"] for each in inspect_log(write(text, "log.vw"))["warnings"]]

    assert "unmatched-actions" in codes(shuffled(lambda item, event, noise: f"|a x:{noise}"))
    steady = (f"0:0:0.5 |a id=p x:{row}\n|a id=q x:{-row}\n\n" for row in range(9))
    assert "unmatched-actions" not in codes("".join(steady))


def test_dropped_events_weigh_more_for_the_default_policies(write):
    kept = [decision([2, 1], _label_cost=-1, pdrop=0.75), decision([1, 2], _labelIndex=0)]
    report = ope.evaluate(write("".join(kept * 50), "log.json")).to_dict()
    assert report["log"]["logged_value"] == pytest.approx(-4 / 5)
    assert "ucb1" in {row["policy"] for row in report["results"]}


@pytest.mark.parametrize("kind", [None, "vw", "vw-adf", "dsjson", "json", "csv", "parquet"])
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ca 1.5:0:0.25 | x\n", "continuous"),
    ],
)
def test_other_kinds_of_bandit_are_refused_by_name(read, write, text, name, kind):
    if name == "continuous" and kind in (None, "vw"):  # these are read, unless among other lines
        with pytest.raises(LogError, match=r"Line 2 .* --continuous"):
            read(write("1:0:0.5 | x\n" + text, "log"), input_format=kind)
        return
    with pytest.raises(LogError, match=f"Line 1 .* format for .*{name}"):
        read(write(text, "log"), input_format=kind)
