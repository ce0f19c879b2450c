"""Setting each group against the reference, and putting figures into words."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

from fairwatch.plugin import Context, Limit, Reading, Tally


def against_reference(
    tally: Tally, context: Context, limit: Limit | None, compare: Callable[[int, int], Reading]
) -> Iterator[Reading]:
    """One reading for each group but the reference, from `compare(group, reference)`; it gets the limit and reference.

    Where there is no reference, every group's reading says why.
    """
    if context.reference is None:
        for name, rows in zip(tally.groups, tally.sizes().tolist(), strict=True):
            yield Reading(group=name, rows=rows, reason=context.no_reference, limit=limit)
        return
    for group in range(len(tally.groups)):
        if group != context.reference:
            yield replace(compare(group, context.reference), reference=tally.groups[context.reference], limit=limit)


def exact_rate(hits: float, total: float) -> Fraction:
    """Rounded only once, at the end, 12/20 over 15/20 is the very float that 0.8 is, and not beyond that limit."""
    return _as_written(hits) / _as_written(total)


def _as_written(count: float) -> Fraction:
    # A sum of weights such as 0.1 carries rounding errors, which twelve digits leave behind.
    return Fraction(int(count)) if float(count).is_integer() else Fraction(f"{count:.12g}")


def figure(value: float, limit: Limit | None = None, digits: int = 2) -> str:
    """A number for a sentence, with as many more digits as it takes not to look equal to a limit that it is not."""
    ends = [end for end in (limit.min, limit.max) if end is not None] if limit else []
    while digits < 9 and any(value != end and round(value, digits) == round(end, digits) for end in ends):
        digits += 1
    return "infinity" if value == float("inf") else f"{value:.{digits}f}"


def span(low: float, high: float, limit: Limit | None = None, digits: int = 2) -> str:
    """`(0.60 to 0.66)`."""
    return f"({figure(low, limit, digits)} to {figure(high, limit, digits)})"
