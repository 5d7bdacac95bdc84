"""Errors that reach the user as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

OVERFLOW = "The information overflows. Check that the model is stable for this input."


class UserError(Exception):
    """A mistake in a config, a table or a command. The message names the place and the remedy."""


class ModelFailure(UserError):
    """The model cannot be evaluated for this input and these parameters. A search drops the candidate."""


class Discontinuity(ModelFailure):
    """A formula jumps, and the run meets that jump."""


class Unreliable(ModelFailure):
    """An estimator cannot handle this experiment. The message says why."""


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the closest known one, or else all of them."""
    names = list(known)
    close = [name for name in names if name.lower() == unknown.lower()] or get_close_matches(unknown, names, 1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "None is defined."
