"""Parts of the document as Python objects."""

import copy
from collections.abc import Iterable
from typing import Any

from ope.report import decision, horizons, tables
from ope.report.outline import Section
from ope.report.sections import Row
from ope.report.terminal import as_text
from ope.report.words import count, printable

_FRAMES = ("results", "lifts", "comparisons", "segments", "outcomes", "effects")


class Record(dict[str, Any]):
    """A JSON object whose fields are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"{type(self).__name__} has no {name!r}, only {', '.join(self)}.")

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]


class Verdict(Record):
    _aside = ""

    def __repr__(self) -> str:
        return printable(self.text + self._aside)


class Caveat(Record):
    def __repr__(self) -> str:
        who = "" if self.policy is None else f", for {self.policy}"
        return printable(f"[{self.code}{who}] {self.message}")


class Check(Record):
    def __repr__(self) -> str:
        return printable(f"[{self.status}] {decision.reason(self)}")


class Gate(Record):
    def __repr__(self) -> str:
        if self.candidate is None:
            return printable(self.text)
        return as_text([Section(decision.headline(self)), decision.reasons(self)])


class Deployment(Record):
    def __repr__(self) -> str:
        return f"Deployment of {count(self.horizon, 'decision')}: {self.verdict!r}"


def deployment(document: Row) -> Deployment | None:
    if not (own := document.get("deployment")):
        return None
    frames = {name: tables.frame(document, f"deployment.{name}") for name in _FRAMES}
    return Deployment(
        frames, horizon=own["horizon"], seconds=own.get("seconds"), verdict=verdict(own)
    )


def gate(document: Row) -> Gate | None:
    if not (own := horizons.gate_of(document)):
        return None
    own = copy.deepcopy(own)
    return Gate(own, checks=[Check(each) for each in own["checks"]])


def verdict(document: Row) -> Verdict:
    older: Row = {"rows_needed": None, "blocked_by": [], "provided": []}
    found = Verdict(older | copy.deepcopy(document["verdict"]))
    if horizons.has_two(document) and horizons.has_learners(document):
        # The printed report leads with the other, which may name another policy.
        found._aside = (
            f" This is over {horizons.length(document)}. For "
            f"{horizons.length(horizons.leading(document))}, see report.deployment.verdict."
        )
    return found


def warnings(document: Row) -> list[Caveat]:
    return [Caveat(each, scope=each.get("scope")) for each in document["warnings"]]
