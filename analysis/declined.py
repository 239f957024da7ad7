"""The answer of a legality test or a cost model that says no."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Declined:
    """`reason` is in a user's words, and follows a colon, as in `not fused: it has two readers`."""

    reason: str
