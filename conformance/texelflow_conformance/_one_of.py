"""Values of a factor that are alike, and so are covered as one."""

import zlib
from collections.abc import Mapping
from typing import Any


class OneOf:
    """Stands for any of its members. The rest of the point decides which, and no seed does."""

    def __init__(self, *members: Any) -> None:
        self.members = members


def settled(point: Mapping[str, Any]) -> dict[str, Any]:
    """With a member in the place of each OneOf."""
    numbers = sorted((name, x) for name, x in point.items() if isinstance(x, int))

    def member(name: str, x: OneOf) -> Any:
        # The low bits of two CRCs of like texts would go in step.
        return x.members[zlib.crc32(f"{numbers}{name}".encode()) % 65521 % len(x.members)]

    return {name: member(name, x) if isinstance(x, OneOf) else x for name, x in point.items()}
