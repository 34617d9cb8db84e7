"""What every part of a policy file is: typed, frozen data that knows when it is wrong."""

from typing import Annotated

import msgspec

Number = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e300)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Record(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="kind"
):
    """A subclass that stands in a union gives its own `tag`."""


class Plain(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One that stands in no union."""


def require(holds: object, fault: str) -> None:
    """msgspec turns the error into its own, and adds the place in the file."""
    if not holds:
        raise ValueError(fault)
