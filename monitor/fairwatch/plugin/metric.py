"""The metric protocol: a pure function from a tally to readings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from fairwatch.plugin.base import Json, Options, Plugin
from fairwatch.plugin.tally import Field, Tally

Task: TypeAlias = Literal["classification", "regression", "ranking"]

_SETTING_FOR: Mapping[Field, str] = {
    "decision": "a decision, or a score with a threshold",
    "label": "a label",
    "score": "a score",
    "stratum": "strata (`given`)",
    "counterfactual": "a counterfactual",
    "query": "a query column",
    "rank": "a rank column",
    "features": "features",
}


class NotApplicable(Exception):
    """Raised by `needs` where the monitor lacks something. The message completes the sentence "It needs ..."."""


@dataclass(frozen=True, kw_only=True)
class Model:
    """What the user has declared about the model under watch."""

    task: Task = "classification"
    available: frozenset[Field] = frozenset()
    adverse: bool = False
    """True where the positive class, or a high score, is bad for the person."""
    threshold: float | None = None
    score_range: tuple[float, float] | None = None
    features: tuple[str, ...] = ()
    min_rows: int = 30

    def require(self, *fields: Field) -> frozenset[Field]:
        """Return `fields`, or raise NotApplicable if one is missing."""
        if missing := [_SETTING_FOR[name] for name in fields if name not in self.available]:
            raise NotApplicable(" and ".join(missing))
        return frozenset(fields)


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a tally is about, and how to judge it."""

    model: Model
    attribute: str
    reference: int | None
    """An index into the tally's groups, or None where nothing can be compared: then `no_reference` says why."""
    no_reference: str = ""
    named_reference: bool = False
    """True where the user chose the reference, which may then be the group that loses."""
    alpha: float = 0.05
    """Intervals have the level 1 - alpha."""
    repeated: bool = False
    """True where alpha is a small share of a budget for many looks, too far in the tail for loose approximations."""


@dataclass(frozen=True)
class Limit:
    """The acceptable values of a reading. Both ends are acceptable."""

    min: float | None = None
    max: float | None = None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One number with its interval, or the reason why there is none. The host derives the verdict."""

    group: str | None
    """None for a reading about the whole attribute."""
    rows: float
    """How many of the group's people it rests on."""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    """None or infinite where the interval has no such end."""
    reason: str | None = None
    """Required where `value` is None."""
    reference: str | None = None
    subject: str | None = None
    """Tells apart several readings of one group, such as one for each feature."""
    limit: Limit | None = None
    sentence: str | None = None
    """The finding in plain words, without the verdict or a full stop."""
    details: Mapping[str, Json] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RateClaim:
    """A limit restated as `p0 >= ratio * p1 - tolerance`, which lets the sequential detector guard it.

    p0 is the group's rate and p1 the reference's, or the other way round if `swapped`. The rates are those of the
    favourable outcome or, with `label`, those of a positive decision among people with that label.
    """

    ratio: float = 1.0
    tolerance: float = 0.0
    label: int | None = None
    swapped: bool = False


class Metric(Plugin, ABC):
    """Measures one thing. Its readings are exported as `fairwatch_<name>`."""

    by_default: ClassVar[bool] = True
    """Whether it runs, where the columns allow, for a monitor that lists no metrics."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def needs(self, model: Model) -> frozenset[Field]:
        """Name the fields that `measure` reads, or raise NotApplicable."""

    @abstractmethod
    def measure(self, tally: Tally, context: Context) -> Iterable[Reading]:
        """Give the readings. The tally has at least one group, but any group may have no cells."""

    def limit(self, *, named_reference: bool) -> Limit | None:
        """The limit on the main readings, which have no `subject`. Only a metric with a limit can page."""
        return None

    def claims(self, *, named_reference: bool) -> Sequence[RateClaim]:
        """The limit as claims about two rates, if it can be put that way. It holds when all of them do."""
        return ()
