"""A limit on an outcome, such as cost<=+10%."""

import re
from typing import NamedTuple

from ope.errors import SettingError
from ope.settings.kinds import number

_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-"})
# The last comparison counts, so that a column's name may hold one.
_FORM = re.compile(r"(.+)(<=|>=)\s*([+-]?)\s*([\d.][\d.eE+-]*)\s*(%?)", re.DOTALL)


class Guardrail(NamedTuple):
    text: str
    column: str
    side: str  # <= or >=
    amount: float  # a share, if it was given in percent
    change: bool  # from the reference; if not, it is a level
    relative: bool  # a share of the reference's value

    @classmethod
    def parse(cls, text: object) -> "Guardrail":
        found = _FORM.fullmatch(text.strip().translate(_SIGNS)) if isinstance(text, str) else None
        try:
            column, side, sign, digits, percent = found.groups() if found else ()
            amount = number(sign + digits) / (100 if percent else 1)
        except ValueError:
            raise SettingError(
                f"--guardrail {text!r:.80} is not a column, <= or >=, and a limit. Write "
                "'cost<=+10%' or 'cost<=+0.02' for a change from the reference, or 'cost<=0.5' "
                "for a level, in quotes."
            ) from None
        column = re.sub(r'^"(.+)"$', r"\1", column.strip())
        return cls(str(text).strip(), column, side, amount, bool(sign), bool(sign and percent))
