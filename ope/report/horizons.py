"""A report's one or two answers, each shaped as a whole document so that any view can show it."""

from typing import Any

from ope.report.words import count, duration

Row = dict[str, Any]
_PARTS = ("results", "lifts", "segments", "curves", "verdict")
_LATER_PARTS = ("outcomes", "effects")  # older reports lack them


def has_two(document: Row) -> bool:
    deployment = document.get("deployment")
    return deployment is not None and deployment["results"] != document["results"]


def leading(document: Row) -> Row:
    """The deployment where there is one, with only the warnings that bear on it."""
    if not has_two(document):
        return document
    deployment = document["deployment"]
    replay = document["replay"] | {key: deployment.get(key) for key in ("horizon", "seconds")}
    return (
        document
        | {key: deployment[key] for key in _PARTS}
        | {key: deployment.get(key, []) for key in _LATER_PARTS}
        | {"replay": replay, "frozen": [], "deployment": None, "is_deployment": True}
        | {"warnings": [each for each in document["warnings"] if scope(each) != "replay"]}
    )


def top_level(document: Row) -> Row:
    """The answer that the gate and `results` rest on: the replay, unless a horizon was given."""
    warnings = [each for each in document["warnings"] if scope(each) != "deployment"]
    return document | {"warnings": warnings, "deployment": None}


def gate_of(document: Row) -> Row | None:
    """The gate, with the fields that an older report's lacks."""
    if not (gate := document["gate"]):
        return None
    older = {"status": "passed" if gate["passed"] else "failed", "against": "logged"}
    unknown = dict.fromkeys(["candidate", "rows_needed", "more_rows"])
    return dict(older | unknown | {"checks": [], "blocked_by": []} | gate)


def judged(document: Row) -> Row:
    """The answer whose lifts are shown beside the gate's checks, so that the two agree."""
    return top_level(document) if document["gate"] else leading(document)


def scope(warning: Row) -> str | None:
    return "replay" if warning["code"] == "short-horizon" else warning.get("scope")


def has_learners(answer: Row) -> bool:
    return any(policy["learns"] for policy in answer["policies"])


def is_replayed(answer: Row) -> bool:
    """Whether learners were replayed. A report that names no methods knew no other way."""
    methods = {row.get("method", "replay") for row in answer["results"]}
    weighted = answer["replay"]["exact_horizon"] is not None
    return has_learners(answer) and weighted and "replay" in methods


def kind(answer: Row) -> str:
    replay = answer["replay"]
    if not is_replayed(answer):
        return "deployment"
    return "exact replay" if replay["horizon"] <= replay["exact_horizon"] else "approximate replay"


def decision(answer: Row) -> str:
    """What a value is the mean over."""
    return str((answer["log"].get("ranking") or {}).get("per", "decision"))


def length(answer: Row) -> str:
    """Such as "200,000 decisions, about 7 days"."""
    steps = count(answer["replay"]["horizon"], decision(answer))
    seconds = answer["replay"].get("seconds")
    return f"{steps}, about {duration(seconds)}" if seconds else steps


def heading(answer: Row) -> str:
    return f"{kind(answer).capitalize()} of {length(answer)}"
