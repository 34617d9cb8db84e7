"""The policies that --candidate and --against name."""

from collections.abc import Sequence

from ope.errors import SettingError, listing, suggestion
from ope.policies.base import Policy

LOGGED = "logged"


def find_policy(label: str, policies: Sequence[Policy], flag: str) -> Policy:
    """By its label or, failing that, its spec; letter case counts only if it tells two apart."""
    for fold in (str, lambda text: text.strip().casefold()):
        for name in ("title", "spec"):
            found = [each for each in policies if fold(getattr(each, name)) == fold(label)]
            if len(found) == 1:
                return found[0]
    titles = [each.title for each in policies]
    raise SettingError(
        f"{flag} '{label}' is not among the policies: {listing(titles)}."
        f"{suggestion(label, titles)} Give each with -p, and name one by its label, as in "
        f"-p fixed:action=a,label=new {flag} new."
    )


def find_reference(label: str | None, policies: Sequence[Policy]) -> Policy | None:
    """None for the logger, unless a policy goes by that name."""
    titles = [each.title for each in policies]
    if label is None or (label.strip().casefold() == LOGGED and label not in titles):
        return None
    return find_policy(label, policies, "--against")
