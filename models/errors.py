"""The one error that is shown to a person without a traceback."""

from collections.abc import Sequence


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """For a message."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")
