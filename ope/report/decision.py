"""The gate's decision on a candidate, and the reasons for it."""

from collections.abc import Iterable

from ope.report import answer, horizons, lifts
from ope.report.outline import Section
from ope.report.sections import OPTIONAL, Row, optional
from ope.report.words import count


def of(document: Row) -> Row | None:
    """The gate, if it judges one candidate."""
    gate = horizons.gate_of(document)
    return gate if gate and gate["candidate"] is not None else None


def headline(gate: Row) -> str:
    reference = "the logged policy" if gate["against"] == "logged" else gate["against"]
    return f"{gate['status'].upper()}: {gate['candidate']} against {reference}"


def reason(check: Row) -> str:
    return f"{check['name']}: {check['text']}"


def reasons(gate: Row, *notes: str) -> Section:
    pairs = [(check["status"], reason(check)) for check in gate["checks"]]
    return Section(lead=gate["text"], pairs=pairs, notes=[*_outlook(gate), *notes])


def _outlook(gate: Row) -> list[str]:
    """What stands between the gate and a decision, unless its own text says so."""
    notes = []
    if gate["blocked_by"]:
        gists = (f"{answer.GISTS.get(code, 'a warning')} [{code}]" for code in gate["blocked_by"])
        notes.append(f"It cannot pass while {'; '.join(gists)}.")
    more, total = gate["more_rows"], gate["rows_needed"]
    if more and total and f"{more:,} more" not in gate["text"]:
        notes.append(f"About {count(more, 'more row')} would decide, or {total:,} in all.")
    return notes


def sections(document: Row) -> list[Section]:
    """The decision and its reasons, or nothing if there is no candidate."""
    if not (gate := of(document)):
        return []
    return [Section(headline(gate)), reasons(gate, answer.gate_basis(document))]


def others(document: Row, own: Row, keys: Iterable[str] = OPTIONAL) -> list[Section]:
    """An answer's optional parts, but for those that stand beside the decision."""
    if of(document) and not own.get("is_deployment"):
        return optional(own, [key for key in keys if key != "segments"])
    return [*filter(None, [lifts.against_reference(own)]), *optional(own, keys)]
