"""The failures that a user can mend. Each message says what was found and what to do.

A message names an option by its keyword in backticks, such as `overwrite`. The command prints the flag.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class HepatreeError(Exception):
    """Base of every error that hepatree raises on purpose."""


class InputError(HepatreeError):
    """A file or setting is missing, unreadable or not what it must be."""


class GridError(InputError):
    """A shape or an affine describes no voxels. The message does not know their file."""


class NotALiverScanError(InputError):
    """The files are whole, but what they hold is no contrast CT of the liver."""


class NoLiverError(NotALiverScanError):
    """It is a CT, but shows no liver."""


class OutputError(HepatreeError):
    """Results cannot be written where they were asked for."""


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Name `what` in any failure of a parser. Parsers raise all kinds of error on a damaged file."""
    try:
        yield
    except GridError as error:
        raise InputError(f"Cannot read {what}. {error}") from error
    except HepatreeError, MemoryError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"Cannot read {what}: {cause}") from error
