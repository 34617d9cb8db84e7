"""The parts of a report, in words and tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ope.errors import listing
from ope.report.outline import Pairs, Section, Table
from ope.report.words import DASH, count, estimate, percent, phrase, style_for

Row = dict[str, Any]
LISTED_FEATURES, LISTED_ACTIONS = 40, 12
MODEL_ERROR = "dm's interval omits the reward model's error."
_ROLES = ("action", "reward", "propensity", "time", "reward_time", "unit", "weight", "available")


def grouped(rows: Iterable[Row], key: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return dict(groups)


def lead_rows(document: Row) -> list[Row]:
    return grouped(document["results"], "estimator")[document["replay"]["estimator"]]


def interval_head(document: Row) -> str:
    return f"{percent(document['settings']['confidence'])} interval"


def log_headline(log: Row) -> str:
    dropped = f" ({log['dropped']:,} dropped)" if log["dropped"] else ""
    actions = count(len(log["actions"]), "action")
    return f"{log['name']}: {count(log['rows'], 'row')}{dropped}, {actions}"


def feature_pairs(log: Row) -> list[tuple[str, str]]:
    features = listing(log["features"], LISTED_FEATURES) or "none"
    if log["features"] and log["features_guessed"]:
        features += " (guessed; name them with --features)"
    return [("Features", features), *(("Note", note) for note in log["notes"])]


def facts(document: Row) -> Section:
    """What was read, and what the policies are held against."""
    log, settings, benchmark = document["log"], document["settings"], document["benchmark"]
    roles = {role.replace("_", "-"): settings.get(role) for role in _ROLES}
    columns = ", ".join(f"{role}={name}" for role, name in roles.items() if name is not None)
    style = style_for(lead_rows(document), "value")
    logged = phrase(log, "logged_value", style)
    lower = "; a cost, so lower is better" if log["direction"] == "minimize" else ""
    action = "" if benchmark.get("action") is None else f", '{benchmark['action']}'"
    pairs = [
        ("Columns", columns),
        *feature_pairs(log),
        ("Horizon", _horizon(document)),
        ("Logged", f"{logged} per step{lower}"),
        ("Benchmark", f"{phrase(benchmark, 'value', style)} for {benchmark['name']}{action}"),
    ]
    return Section(log_headline(log), pairs=pairs)


def _horizon(document: Row) -> str:
    replay, settings = document["replay"], document["settings"]
    parts = [count(replay["horizon"], "step"), f"acceptance rate {replay['acceptance_rate']:.3g}"]
    if any(policy["learns"] for policy in document["policies"]):
        parts += [count(settings["replicates"], "replicate"), f"{settings['order']} order"]
        if replay["longest_delay"]:
            parts.append(f"feedback up to {count(replay['longest_delay'], 'step')} late")
        if settings["batch"] > 1:
            parts.append(f"updates every {settings['batch']:,} steps")
    if replay["warm_rows"]:
        parts.append(f"after a warm start on {count(replay['warm_rows'], 'row')}")
    return ", ".join(parts)


def figures(document: Row, rows: list[Row], **columns: str) -> Table:
    """A row per policy, with each named figure and its interval. `columns` has their headings."""
    styles = {key: style_for(rows, key, 3 if key == "value" else 2) for key in columns}
    head = [text for name in columns.values() for text in (name, interval_head(document))]
    cells = [
        [row["policy"], *(text for key in columns for text in estimate(row, key, styles[key]))]
        for row in rows
    ]
    return Table(["policy", *head], cells)


def results(document: Row, values: bool = True) -> Section:
    rows, lead = lead_rows(document), document["replay"]["estimator"]
    columns = {"value": f"value ({lead})"} if values else {}
    table = figures(document, rows, **columns, regret="regret")
    notes = _negative_regret(document, rows) + [MODEL_ERROR] * (lead == "dm")
    return Section(table=table, notes=notes)


def lifts(document: Row) -> Section:
    """Each value, and its paired difference from the logged value."""
    rows = [row | lift for row, lift in zip(lead_rows(document), document["lifts"], strict=True)]
    lead = document["replay"]["estimator"]
    return Section(
        table=figures(document, rows, value=f"value ({lead})", difference="minus logged")
    )


def _negative_regret(document: Row, rows: list[Row]) -> list[str]:
    negative = [row for row in rows if (row["regret"] or 0) < 0]
    if not negative:
        return []
    name = document["benchmark"]["name"]
    if not any((row["regret_high"] or 0) < 0 for row in negative):
        return [f"Negative regret means beating {name}; here that may be chance."]
    if name == "best-action":
        reason = "context" if document["settings"]["order"] == "shuffle" else "context (or timing)"
        return [f"Negative regret: {reason} pays, and beats any single action."]
    return [f"Negative regret means beating {name}."]


def other_estimators(document: Row, hint: str = "") -> Section | None:
    rows = [
        row for row in document["results"] if row["estimator"] != document["replay"]["estimator"]
    ]
    if not rows:
        return None
    style, names = style_for(lead_rows(document), "value"), list(grouped(rows, "estimator"))
    cells = [
        [policy, *(style(row["value"]) for row in own)]
        for policy, own in grouped(rows, "policy").items()
    ]
    notes = [hint] * bool(hint) + [MODEL_ERROR] * ("dm" in names)
    return Section(table=Table(["other estimators", *names], cells), notes=notes)


def _frozen(document: Row, rows: list[Row]) -> Section:
    lead = f"Learning stopped at step {rows[0]['after_steps']:,}; scored on held-out rows."
    return Section("Frozen", lead, table=figures(document, rows, value="value"))


def _extrapolated(document: Row, rows: list[Row]) -> Section:
    lead = (
        f"Learners ran for {count(rows[0]['horizon'], 'step')} in a simulator fitted to the log. "
        "The intervals omit the simulator's error."
    )
    table = figures(document, rows, value="value", regret="regret")
    return Section("Extrapolated (model-based)", lead, table=table)


def _bounds(document: Row, rows: list[Row]) -> Section:
    style = style_for(lead_rows(document), "value")
    cells = []
    for method, own in grouped(rows, "method").items():
        cells.append([method])
        cells += [[row["policy"], style(row["value_low"]), style(row["value_high"])] for row in own]
    level = percent(document["settings"]["confidence"])
    lead = f"{level} limits on the value that do not rest on the normal approximation."
    return Section("Bounds", lead, table=Table(["policy", "low", "high"], cells))


def _segments(document: Row, rows: list[Row]) -> Section:
    value, difference = style_for(rows, "value"), style_for(rows, "difference", 2)
    cells = []
    for segment, own in grouped(rows, "segment").items():
        size, logged = count(own[0]["rows"], "row"), value(own[0]["logged_value"])
        cells.append([f"{segment} ({size}, logged {logged})"])
        for row in own:
            change = estimate(row, "difference", difference)
            cells.append([row["policy"], value(row["value"]), *change, "HURTS" * row["hurts"]])
    head = ["policy", "value", "minus logged", interval_head(document), ""]
    note = (
        "HURTS: surely worse than logged there, allowing for the number of segments."
        if any(row["hurts"] for row in rows)
        else "No policy is shown to hurt a segment."
    )
    lead = f"Each value of {document['settings'].get('by')}, against its own logged value."
    return Section("Segments", lead, table=Table(head, cells), notes=[note])


def _tuning(document: Row, rows: list[Row]) -> Section:
    style = style_for(rows, "value", 4)
    cells = [[row["policy"], style(row["value"]), "chosen" * row["chosen"]] for row in rows]
    lead = "Values on the half of the log that chose. All other figures are from the other half."
    return Section("Tuning", lead, table=Table(["policy", "value", ""], cells))


_OPTIONAL: dict[str, Callable[[Row, list[Row]], Section]] = {
    "frozen": _frozen,
    "extrapolated": _extrapolated,
    "bounds": _bounds,
    "segments": _segments,
    "tuning": _tuning,
}


def optional(document: Row) -> list[Section]:
    return [build(document, document[key]) for key, build in _OPTIONAL.items() if document[key]]


def action_table(support: Row) -> Table:
    """Of many actions, those that the log says least about."""
    rows, cells = support["actions"], []
    if len(rows) > LISTED_ACTIONS:
        cells.append([f"The {LISTED_ACTIONS} of {len(rows):,} with the least support"])
        rows = sorted(rows, key=lambda row: row["ess"] or 0)[:LISTED_ACTIONS]
    style = style_for(rows, "mean_reward")
    for row in rows:
        ess = DASH if row["ess"] is None else f"{row['ess']:,.0f}"
        sizes = f"{row['rows']:,}", ess, f"{row['events']:,}"
        cells.append([row["action"], *sizes, style(row["mean_reward"] if row["rows"] else None)])
    return Table(["action", "rows", "effective rows", "events", "mean reward"], cells)


def warnings(document: Row) -> Pairs:
    """Each warning's heading and message. One that several policies share is given once."""
    policies = defaultdict(list)
    for each in document["warnings"]:
        policies[each["code"], each["message"]].append(each["policy"])
    merged = []
    for (code, message), own in policies.items():
        named = [each for each in dict.fromkeys(own) if each is not None]
        every = len(named) > 2 and len(named) == len(document["policies"])
        who = "every policy" if every else ", ".join(named)
        merged.append((f"{code}, for {who}" if named else code, message))
    return merged


def settings(document: Row) -> Pairs:
    """Those that have a value, with defaults as they were resolved."""
    pairs = []
    for key, value in document["settings"].items():
        if value is not None and value is not False and value != []:
            text = "; ".join(map(str, value)) if isinstance(value, list) else str(value)
            pairs.append((key.replace("_", "-"), text))
    return pairs
