"""How the kit reports a fault."""

from collections.abc import Iterator
from contextlib import contextmanager


class ConformanceError(AssertionError):
    """A plugin breaks the protocol. The message names the case and the rule."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ConformanceError(fault)


@contextmanager
def blaming(case: str) -> Iterator[None]:
    """Report whatever the block raises as a fault in this case."""
    try:
        yield
    except ConformanceError as error:
        raise ConformanceError(f"{case}: {error}") from error.__cause__
    except (Exception, SystemExit) as error:
        raise ConformanceError(f"{case}: {type(error).__name__}: {error}") from error
