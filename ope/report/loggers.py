"""Each logger's part in the result, for the document and as a section."""

from typing import Any

from ope.data import Log
from ope.data.pool import INVERSE_VARIANCE, MIXTURE, PLAIN
from ope.errors import listing
from ope.estimators import ADAPTIVE
from ope.inference.rewards import effective_rows
from ope.inference.scoreboard import Scoreboard
from ope.report.effects import named
from ope.report.outline import Section, Table
from ope.report.words import DASH, estimate, grouped, interval_head, style_for

Row = dict[str, Any]
_LEADS = {
    MIXTURE: "Pooled by their mixture, which assumes the same traffic.",
    INVERSE_VARIANCE: "Pooled by inverse variance, which assumes the same traffic.",
    PLAIN: "Not pooled: each row keeps its own propensity.",
}
_OF_POLICY = "policy", "estimator", "ess", "mean_weight", "supported"
_NO_VALUE = dict.fromkeys(["value", "value_low", "value_high"])
_FORMS = ("ess", ",.0f"), ("mean_weight", ".2f"), ("share", ".0%")


def describe_loggers(log: Log, board: Scoreboard | None = None) -> list[Row]:
    """A row for each logger, and then one for each fixed policy and logger."""
    if (pool := log.pool) is None:
        return []
    own = [
        {
            "logger": name,
            "pooling": pool.method,
            "rows": rows,
            "logged_value": value,
            "share": share,
        }
        | dict.fromkeys(_OF_POLICY)
        | _NO_VALUE
        for name, rows, value, share in zip(
            log.loggers, pool.rows, pool.logged_values, pool.shares, strict=True
        )
    ]
    found = list(own)
    for entry in board.entries if board else ():
        if board is None or (part := entry.by_logger) is None:
            continue
        estimator = "dr" if board.lead == ADAPTIVE else board.lead
        shares = part.shares if pool.method == INVERSE_VARIANCE else pool.shares
        for index, totals in enumerate(part.totals):
            value = board.value(board.estimate(totals, estimator))
            figures = {
                "policy": entry.title,
                "estimator": estimator,
                "ess": effective_rows(totals),
                "mean_weight": part.mean_weights[index],
                "supported": part.supported[index],
                "share": shares[index],
                **(named("value", value) if part.supported[index] else _NO_VALUE),
            }
            found.append(own[index] | figures)
    return found


def section(document: Row, rows: list[Row]) -> Section:
    own = [row for row in rows if row["policy"] is None]
    style = style_for(own, "logged_value")
    pairs = [
        (listing([x["logger"]]), f"{x['rows']:,} rows, logged value {style(x['logged_value'])}")
        for x in own
    ]
    lead, scored = _LEADS.get(rows[0]["pooling"], ""), [x for x in rows if x["policy"] is not None]
    if not scored:
        return Section("Loggers", lead, pairs)
    style, cells = style_for(scored, "value"), []
    for policy, each in grouped(scored, "policy").items():
        cells.append([policy])
        cells += [
            [
                listing([row["logger"]]),
                *estimate(row, "value", style),
                *(DASH if row[key] is None else format(row[key], form) for key, form in _FORMS),
            ]
            for row in each
        ]
    head = ["logger", "alone", interval_head(document), "effective rows", "mean weight", "share"]
    lacking = (
        "A logger with no value of its own seldom or never makes some of the policy's choices: "
        "its mean weight falls short of 1."
    )
    notes = [lacking] * (not all(row["supported"] for row in scored))
    return Section("Loggers", lead, pairs, Table(head, cells), notes)
