"""The one reading that a monitor's page is about, and the readings around it."""

from collections.abc import Sequence
from urllib.parse import urlencode

from fairwatch.evaluate.results import Finding
from fairwatch.page import words
from fairwatch.page.query import Query
from fairwatch.page.status import Status
from fairwatch.plugin import Limit

_KEYS = ("window", "attribute", "metric", "group")


def _value(finding: Finding, key: str) -> str | None:
    return finding.reading.group if key == "group" else getattr(finding, key)


class View:
    def __init__(self, status: Status, query: Query) -> None:
        """What the query leaves open, or names in vain, is filled in with the worst. `status` has findings."""
        self._status = status
        self._main = [each for each in status.findings if each.reading.subject is None] or status.findings
        candidates = self._main
        self.unmatched: dict[str, list[str]] = {}
        """For each key that the query names in vain, the values that there are."""
        for key in _KEYS:
            if wanted := getattr(query, key):
                matching = [finding for finding in candidates if _value(finding, key) == wanted]
                if not matching:
                    self.unmatched[key] = list(dict.fromkeys(_value(each, key) or "" for each in candidates))
                candidates = matching or candidates
        self.focus = min(candidates, key=status.urgency)
        self.chosen = {key: _value(self.focus, key) for key in _KEYS}
        self.evaluation = next(each for each in status.snapshot.evaluations if each.window == self.focus.window)
        self.of_attribute = [each for each in self.evaluation.findings if each.attribute == self.focus.attribute]
        self.peers = sorted(self._matching(self._main, _KEYS[:3]), key=status.urgency)
        self.prices = [finding for finding in self.of_attribute if finding.metric.startswith("price_of_")]

    def _matching(self, findings: Sequence[Finding], keys: Sequence[str]) -> list[Finding]:
        return [each for each in findings if all(_value(each, key) == self.chosen[key] for key in keys)]

    def link(self, **changes: str | None) -> str:
        return "?" + urlencode({key: value for key, value in {**self.chosen, **changes}.items() if value})

    @property
    def api_query(self) -> str:
        return self.link(monitor=self._status.name)

    def choices(self, key: str) -> list[tuple[str, str, str | None, str]]:
        """For each window, attribute or metric on offer: its value, its name, its worst verdict and its address."""
        options: dict[str, list[Finding]] = {}
        for finding in self._matching(self._main, _KEYS[: _KEYS.index(key)]):
            offered = finding.reading.limit or finding.metric in ("selection_rate", self.focus.metric)
            if key != "metric" or offered or finding.metric.endswith("_gap") or not self._status.worst:
                options.setdefault(str(_value(finding, key)), []).append(finding)
        return [
            (
                value,
                words.title(value) if key == "metric" else value,
                min(findings, key=words.severity).verdict,
                self.link(**{"group": None if key == "attribute" else self.chosen["group"], key: value}) + "#who",
            )
            for value, findings in options.items()
        ]

    def ratio_limit(self, attribute: str) -> Limit | None:
        ratios = (each for each in self._main if (each.metric, each.attribute) == ("disparate_impact", attribute))
        return next((finding.reading.limit for finding in ratios), None)
