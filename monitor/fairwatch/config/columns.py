"""Which columns mean what. `audit` and the daemon share these settings."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any, Self, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from fairwatch.groups import INTERSECTION_JOINER
from fairwatch.plugin import Model, Options, Task
from fairwatch.plugin.tally import Field as TallyField

MAX_ATTRIBUTES = 32
MAX_FEATURES = 200

T = TypeVar("T")


def _as_text(value: object) -> object:
    # NumPy's scalars are what a frame's cells come as.
    return str(value) if isinstance(value, int | float | np.generic) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float | np.generic) else value


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list)]


def refuse_repeats(names: Iterable[str], what: str) -> None:
    """Letter case tells no two columns apart."""
    for name, count in Counter(name.strip().casefold() for name in names).items():
        if count > 1:
            raise ValueError(f"{what} {name!r} is listed twice")


class Column(Options):
    """A column setting, which may be written as a bare name."""

    column: Text

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str | int) else value


class TimeColumn(Column):
    format: Text | None = None
    zone: Text = "UTC"

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone {zone!r}; use a name such as UTC or Europe/Paris") from None
        return zone


class ScoreColumn(Column):
    threshold: Annotated[float, BeforeValidator(_as_text)] | None = None
    """Read from its spelling, as scores are, so that a 32-bit 0.3 meets itself."""
    range: tuple[float, float] | None = None
    grid: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range is None:
            return self
        low, high = self.range
        if low >= high:
            raise ValueError("range must be [lowest, highest]")
        if self.threshold is not None and not low <= self.threshold <= high:
            raise ValueError(f"the threshold {self.threshold:g} lies outside the range [{low:g}, {high:g}]")
        return self


class OutcomeColumn(Column):
    positive: Annotated[OneOrMore[Text], Field(min_length=1)] | None = None
    unknown: OneOrMore[Text] = ()
    """Values that stand for no outcome, besides the usual spellings of an empty cell."""


class SourceSettings(Options):
    """A source's type. The other keys are the plugin's own options, and it checks them."""

    model_config = ConfigDict(extra="allow")

    type: Text

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class LabelColumn(OutcomeColumn):
    source: SourceSettings | None = None
    id: Column | None = None
    time: TimeColumn | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.source is None and (self.id or self.time):
            raise ValueError("`id` and `time` describe a label's own `source`, and it has none")
        return self


class CounterfactualColumn(Column):
    """The score had only `attribute` been different or, for a model without a threshold, the decision."""

    attribute: Text | None = None


class Protected(Options):
    reference: Text | None = None
    bands: Annotated[OneOrMore[float], Field(min_length=1, max_length=100)] | None = None
    unknown: OneOrMore[Text] | None = None
    probabilities: Annotated[dict[Text, Text], Field(min_length=2, max_length=32)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_nothing(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bands and any(low >= high for low, high in pairwise(self.bands)):
            raise ValueError("bands must rise, as in [25, 45]")
        if self.probabilities:
            if self.bands:
                raise ValueError("an attribute has either `bands` or `probabilities`")
            refuse_repeats(self.probabilities, "the group")
            refuse_repeats(self.probabilities.values(), "the column")
        return self


class Columns(Options):
    """The meaning of a table of predictions, and what to measure on it."""

    task: Task = "classification"
    id: Column | None = None
    time: TimeColumn | None = None
    score: ScoreColumn | None = None
    decision: OutcomeColumn | None = None
    label: LabelColumn | None = None
    adverse: bool = False
    protected: dict[Text, Protected] = Field(min_length=1, max_length=MAX_ATTRIBUTES)
    intersections: tuple[Annotated[tuple[Text, ...], Field(min_length=2, max_length=4)], ...] = Field(
        default=(), max_length=MAX_ATTRIBUTES
    )
    weight: Column | None = None
    given: OneOrMore[Text] = Field(default=(), max_length=8)
    segments: OneOrMore[Text] = Field(default=(), max_length=16)
    features: OneOrMore[Text] = Field(default=(), max_length=MAX_FEATURES)
    counterfactual: CounterfactualColumn | None = None
    query: Column | None = None
    rank: Column | None = None
    min_rows: int = Field(default=30, ge=0)
    metrics: Annotated[dict[Text, dict[str, Any] | None], Field(min_length=1)] | None = None

    @field_validator("protected", "metrics", mode="before")
    @classmethod
    def _from_names(cls, value: Any) -> Any:
        entries = _as_list(value)
        if not isinstance(entries, list | tuple):
            return value
        pairs = [pair for entry in entries for pair in (entry if isinstance(entry, dict) else {str(entry): {}}).items()]
        refuse_repeats((name for name, _ in pairs), "the name")
        return dict(pairs)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_attributes()
        self._check_outputs()
        return self

    def _check_attributes(self) -> None:
        refuse_repeats(self.protected, "the attribute")
        for what in ("given", "segments", "features"):
            refuse_repeats(getattr(self, what), f"under {what}, the column")
        refuse_repeats((INTERSECTION_JOINER.join(sorted(parts)) for parts in self.intersections), "the intersection")
        refuse_repeats([*self.protected, *map(INTERSECTION_JOINER.join, self.intersections)], "the attribute")
        for parts in self.intersections:
            refuse_repeats(parts, "in one intersection, the attribute")
            for part in parts:
                if part not in self.protected:
                    raise ValueError(f"the intersection names {part!r}, which is not under `protected`")
            if sum(bool(self.protected[part].probabilities) for part in parts) > 1:
                raise ValueError("an intersection can hold only one attribute that is given as `probabilities`")
        if self.counterfactual and self.counterfactual_attribute not in self.protected:
            raise ValueError(f"say which attribute the counterfactual changes: one of {', '.join(self.protected)}")

    def _check_outputs(self) -> None:
        if self.task == "classification" and not (self.score or self.decision):
            raise ValueError("name the model's output: a `decision` column, or a `score` column and its threshold")
        if self.task == "regression" and not self.score:
            raise ValueError("regression needs a `score` column, which holds the prediction")
        if self.task == "ranking" and not (self.rank or self.score):
            raise ValueError("ranking needs a `rank` column, or a `score` column to rank by")
        if self.task != "ranking" and (self.rank or self.query):
            raise ValueError("`rank` and `query` belong to the task `ranking`")
        if self.task != "classification" and self.label and self.label.positive:
            raise ValueError(f"in {self.task} a label is a number, so it takes no `positive`")
        if self.counterfactual and not self.has_decisions:
            raise ValueError("a counterfactual needs a decision, or a score with a threshold")

    @property
    def threshold(self) -> float | None:
        return self.score.threshold if self.score else None

    @property
    def has_decisions(self) -> bool:
        return self.decision is not None or self.threshold is not None

    @property
    def counterfactual_attribute(self) -> str | None:
        if self.counterfactual is None:
            return None
        return self.counterfactual.attribute or (next(iter(self.protected)) if len(self.protected) == 1 else None)

    @property
    def attributes(self) -> dict[str, tuple[str, ...]]:
        """Every attribute and intersection by name, with the protected columns that it is made of."""
        single = {name: (name,) for name in self.protected}
        return {**single, **{INTERSECTION_JOINER.join(parts): parts for parts in self.intersections}}

    def has_named_reference(self, attribute: str) -> bool:
        """An intersection has one where each of its parts does."""
        return all(self.protected[part].reference is not None for part in self.attributes[attribute])

    def model(self, attribute: str) -> Model:
        """What plugins are told about the model, when they look at this attribute."""
        present: dict[TallyField, object] = {
            "decision": self.has_decisions,
            "label": self.label,
            "score": self.score,
            "stratum": self.given,
            "counterfactual": attribute == self.counterfactual_attribute,
            "query": self.query,
            "rank": self.rank,
            "features": self.features,
        }
        return Model(
            task=self.task,
            available=frozenset(name for name, setting in present.items() if setting),
            adverse=self.adverse,
            threshold=self.threshold,
            score_range=self.score.range if self.score else None,
            features=self.features,
            min_rows=self.min_rows,
        )
