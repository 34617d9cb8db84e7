"""The tables of docs/reference/policies.md keep up with the registry."""

from dataclasses import MISSING
from pathlib import Path

import pytest

from ope.policies.base import REGISTRY, spell

PAGE = Path(__file__).parents[2] / "docs/reference/policies.md"


@pytest.mark.parametrize("name", sorted(REGISTRY))
def test_a_policy_has_a_row_with_its_defaults(name):
    kind, lines = REGISTRY[name], PAGE.read_text(encoding="utf-8").splitlines()
    (row,) = [line for line in lines if line.startswith(f"| `{name}`, `{kind.__name__}` |")]
    for key, default in kind.defaults().items():
        if key not in ("restart", "pending"):
            assert (f"`{key}" if default in (None, MISSING) else f"`{key}={spell(default)}`") in row
