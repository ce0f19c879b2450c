"""What an evaluation gives: readings with their verdicts, and the counts behind them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from fairwatch.plugin import Reading

Verdict: TypeAlias = Literal["pass", "breach", "undecided", "undefined"]

_FEWEST_LABELS = 5


def verdict_of(reading: Reading) -> Verdict | None:
    """`pass` or `breach` only where the whole interval lies on one side of the limit."""
    if reading.value is None:
        return "undefined"
    if reading.limit is None:
        return None
    lowest, highest = _ends(reading.limit.min, reading.limit.max)
    low, high = _ends(reading.low, reading.high)
    if high < lowest or low > highest:
        return "breach"
    return "pass" if lowest <= low and high <= highest else "undecided"


def _ends(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


def as_count(people: float) -> float:
    """A sum of weights for display: an int where it is whole."""
    rounded = round(float(people), 6)
    return int(rounded) if rounded.is_integer() else rounded


def rfc3339(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Finding:
    """A checked reading, with where it belongs."""

    monitor: str
    window: str
    metric: str
    attribute: str
    reading: Reading
    withheld: bool = False
    uses_labels: bool = False

    @property
    def verdict(self) -> Verdict | None:
        return verdict_of(self.reading)

    @property
    def beyond_limit(self) -> bool | None:
        """The letter of the rule: the estimate alone."""
        if self.reading.value is None or self.reading.limit is None:
            return None
        lowest, highest = _ends(self.reading.limit.min, self.reading.limit.max)
        return not lowest <= self.reading.value <= highest

    def to_json(self) -> dict[str, Any]:
        reading = self.reading
        return {
            "monitor": self.monitor,
            "window": self.window,
            "metric": self.metric,
            "attribute": self.attribute,
            "group": reading.group,
            "reference": reading.reference,
            "subject": reading.subject,
            "value": reading.value,
            "low": reading.low,
            "high": reading.high,
            "rows": as_count(reading.rows),
            "limit": vars(reading.limit).copy() if reading.limit else None,
            "verdict": self.verdict,
            "beyond_limit": self.beyond_limit,
            "reason": reading.reason,
            "sentence": reading.sentence,
            "details": reading.details,
        }


@dataclass(frozen=True)
class AttributeSummary:
    name: str
    rows: Mapping[str, float]
    """The people in each group."""
    labelled: Mapping[str, float]
    """How many of them have a label; empty where the monitor has none."""
    unknown_rows: float
    reference: str | None = None
    proxy: bool = False

    def label_coverage(self, group: str) -> float | None:
        return self.labelled[group] / self.rows[group] if group in self.labelled else None

    def to_json(self) -> dict[str, Any]:
        groups = [
            {
                "group": group,
                "rows": as_count(rows),
                "label_coverage": self.label_coverage(group),
            }
            for group, rows in self.rows.items()
        ]
        return {
            "attribute": self.name,
            "reference": self.reference,
            "proxy": self.proxy,
            "unknown_rows": as_count(self.unknown_rows),
            "groups": groups,
        }


@dataclass(frozen=True)
class Evaluation:
    """One window of one monitor."""

    monitor: str
    window: str
    rows: float
    findings: tuple[Finding, ...]
    attributes: tuple[AttributeSummary, ...]
    errors: Mapping[str, str]
    """What went wrong with each plugin that failed."""
    no_data: str | None = None
    start: float | None = None
    end: float | None = None

    def public(self, min_rows: int) -> "Evaluation":
        """Without the values that rest on a group so small that they could reveal a person's outcome."""
        summaries, findings = {attribute.name: attribute for attribute in self.attributes}, []
        for finding in self.findings:
            summary = summaries[finding.attribute]
            finding = _withhold(finding, summary.rows, min_rows, "rows")
            if finding.uses_labels and finding.reading.value is not None:
                finding = _withhold(finding, summary.labelled, min(min_rows, _FEWEST_LABELS), "labels")
            findings.append(finding)
        return replace(self, findings=tuple(findings))

    def to_json(self) -> dict[str, Any]:
        """All but the readings, which are listed together for all windows."""
        return {
            "monitor": self.monitor,
            "window": self.window,
            "start": rfc3339(self.start),
            "end": rfc3339(self.end),
            "rows": as_count(self.rows),
            "no_data": self.no_data,
            "attributes": [attribute.to_json() for attribute in self.attributes],
            "errors": dict(self.errors),
        }


def _withhold(finding: Finding, sizes: Mapping[str, float], min_rows: int, unit: str) -> Finding:
    reading = finding.reading
    if reading.group is None:
        small = {group for group in sizes if sizes[group] < min_rows}
        # With two large groups in it, a figure for the whole attribute says next to nothing about a small one.
        if not small or len(sizes) - len(small) >= 2:
            return replace(finding, reading=_without_groups(reading, small))
        rows, who = sum(sizes.values()), "all groups but at most one have"
    else:
        rows = sizes[reading.group]
        if min(rows, sizes.get(reading.reference or reading.group, rows)) >= min_rows:
            return finding
        who = "the group has" if rows < min_rows else "the reference has"
    hidden = Reading(
        group=reading.group,
        rows=rows,
        reference=reading.reference,
        subject=reading.subject,
        limit=reading.limit,
        reason=f"withheld: {who} fewer than {min_rows} {unit}",
        details={"withheld": True},
    )
    return replace(finding, reading=hidden, withheld=True)


def _without_groups(reading: Reading, small: set[str]) -> Reading:
    """Drop the details that are filed under the name of a small group."""

    def cleaned(details: Any) -> Any:
        if isinstance(details, dict):
            return {key: cleaned(value) for key, value in details.items() if key not in small}
        return [cleaned(value) for value in details] if isinstance(details, list) else details

    return replace(reading, details=cleaned(reading.details))
