"""The exceptions that Stepwell raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import walk_tb


class Error(Exception):
    """Base of everything that Stepwell raises on purpose."""


class ModelError(Error):
    """A model, an IR file or an artifact cannot be read or compiled."""


class ScheduleError(ModelError):
    """A schedule that a user has written does not fit its kernel, or names none."""


class InputError(Error):
    """The arguments of a call do not fit the model."""


class RunError(Error):
    """A compiled model stopped, for example on an index that is out of range."""


class InternalError(Error):
    """Stepwell is at fault, not the model. `stage` is the pass that failed, if one did."""

    def __init__(self, message: str, stage: str = "") -> None:
        super().__init__(message)
        self.stage = stage


@contextmanager
def blaming(stage: str) -> Iterator[None]:
    """Turn whatever is not raised on purpose into an `InternalError` of a pass."""
    try:
        yield
    except InternalError as error:
        if error.stage:
            raise
        raise InternalError(f"pass '{stage}' failed: {error}", stage) from error
    except (Error, MemoryError):
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"[:2000]
        raise InternalError(f"pass '{stage}' failed: {reason}", stage) from error


def suggestion(name: object, known: Iterable[str]) -> str:
    """Asks whether one of the closest known names was meant. Empty if none is close."""
    from difflib import get_close_matches

    near = " or ".join(map(repr, get_close_matches(str(name), known, 3)))
    return near and f"did you mean {near}?"


def describe_failure(error: BaseException, path: str) -> str:
    """An exception from a user's file, as `path:line: type: message`."""
    frames = walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename == path and error.lineno:
        lines = [error.lineno]
        message = error.msg
    place = f"{path}:{lines[-1]}" if lines else path
    return f"{place}: {type(error).__name__}: {message}".removesuffix(": ")
