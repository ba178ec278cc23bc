"""How long jobs tell of their progress."""

from collections.abc import Callable

OnProgress = Callable[[float, float, str], None]  # How many are done, of how many, and of what.


def silent(done: float, total: float, what: str) -> None:
    """For a caller that does not want to know."""
