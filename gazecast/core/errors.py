"""The errors that users see."""

from collections.abc import Sequence


class GazecastError(Exception):
    """A fault that the user can mend. The command line prints its message alone, with no traceback."""


def listed(names: Sequence[str], most: int = 6) -> str:
    """The first few names, for a message."""
    text = ", ".join(names[:most])
    if len(names) > most:
        return f"{text} and {len(names) - most} more"
    return text


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
