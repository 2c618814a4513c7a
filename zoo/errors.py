"""The errors that a user can fix. Each message names the cause and the fix."""

import difflib
import traceback
from collections.abc import Iterable


class ZooError(Exception):
    """Base class of errors that the CLI prints in a line or two, before exiting with status 2."""


class OptionError(ZooError):
    """An unknown name, or a value of the wrong type or out of range."""


class SpaceError(ZooError):
    """A space that cannot be used, or a value that does not fit its space."""


class EnvError(ZooError):
    """An environment that cannot be made, or that breaks Gymnasium's contract."""


class BackendError(ZooError):
    """A framework or device that is missing or set up wrongly."""


class NonFiniteError(ZooError):
    """A NaN or infinite observation, reward or loss."""


class RunError(ZooError):
    """A run directory or checkpoint that cannot be read or written."""


class WorkerError(ZooError):
    """A child process that raised or died."""


class ZooWarning(UserWarning):
    """The operation continues, but not exactly as requested."""


def describe(error: BaseException) -> str:
    """One line for an exception in the user's code: its type, message and where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    raised = (
        frames and not frames[-1].filename.startswith("<") and not isinstance(error, ImportError)
    )
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if raised else ""
    return f"{type(error).__name__}: {str(error).rstrip('.')}{where}"


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or "" if none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
