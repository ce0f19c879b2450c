"""Runs a monitor's metrics on the tallies of one period."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairwatch.config.columns import Columns
from fairwatch.evaluate.results import AttributeSummary, Evaluation, Finding
from fairwatch.evaluate.tallies import Tallies
from fairwatch.groups import UNKNOWN
from fairwatch.host.guard import Guard, PluginError
from fairwatch.host.options import under, validated
from fairwatch.host.readings import checked_claims, checked_limit, checked_readings
from fairwatch.host.registry import Registry
from fairwatch.plugin import Context, Field, InputError, Json, Limit, Metric, NotApplicable, Options, RateClaim, Reading

log = logging.getLogger(__name__)

# The findings that users look for first come first; other metrics follow by name.
_LEADING_METRICS = (
    "disparate_impact",
    "selection_rate",
    "parity_gap",
    "equalized_odds_gap",
    "true_positive_rate",
    "false_positive_rate",
    "tpr_gap",
    "fpr_gap",
)


@dataclass(frozen=True)
class Applies:
    """What a metric needs and promises for one attribute."""

    needs: frozenset[Field]
    limit: Limit | None
    claims: tuple[RateClaim, ...]


@dataclass(frozen=True)
class BoundMetric:
    """A metric with its options, and the attributes that it applies to."""

    name: str
    summary: str
    plugin: Metric
    attributes: Mapping[str, Applies]
    guard: Guard

    def measure(self, tallies: Tallies, context: Context) -> list[Reading]:
        """Its checked readings for the context's attribute. Raises PluginError or InputError."""
        applies = self.attributes[context.attribute]
        groups = tallies.groups(context.attribute).names
        if problem := next((why for field, why in tallies.unusable_fields.items() if field in applies.needs), None):
            sizes = tallies.tally(context.attribute).sizes().tolist()
            return [
                Reading(group=group, rows=rows, reason=problem, limit=applies.limit)
                for group, rows in zip(groups, sizes, strict=True)
            ]
        tally = tallies.tally(context.attribute, applies.needs)
        readings = self.guard.call(lambda: checked_readings(self.plugin.measure(tally, context), tally))
        caveats = {
            "proxy": tallies.is_proxy(context.attribute),
            "score_step": tally.score_step,
            "sampled": tally.sampled if tally.sampled < 1 else None,
        }
        if caveats := {name: value for name, value in caveats.items() if value}:
            return [replace(reading, details={**reading.details, **caveats}) for reading in readings]
        return readings


class Evaluator:
    def __init__(
        self, columns: Columns, registry: Registry, timeout: float, options: Mapping[str, Json] | None = None
    ) -> None:
        """Bind the listed metrics, or else all that the columns allow, and besides those that `options` are for.

        Raises InputError for a mistake in the list or the options.
        """
        self.columns = columns
        self.metrics: list[BoundMetric] = []
        self.broken: dict[str, str] = {}
        """Metrics that failed before they could measure anything."""
        asked = {**(columns.metrics or {}), **(options or {})}
        self._asked_for = {name.lower(): values for name, values in asked.items()}
        defaults = {} if columns.metrics else {plugin.name: None for plugin in registry.metrics if plugin.by_default}
        listed = {**defaults, **self._asked_for}
        for name in sorted(listed, key=lambda name: ((*_LEADING_METRICS, name).index(name), name)):
            try:
                with under("metrics", name):
                    self._bind(name, listed[name], registry, Guard(name, timeout))
            except PluginError as error:
                self.broken[name] = str(error)
            except InputError as error:
                if name in self._asked_for:
                    raise
                self.broken[name] = str(error)

    def _bind(self, name: str, values: Mapping[str, object] | None, registry: Registry, guard: Guard) -> None:
        if name in registry.failures and ("metric", name) not in registry.installed:
            raise PluginError(name, f"did not load: {registry.failures[name]}")
        plugin = registry.metric(name)
        options = guard.call(partial(validated, plugin.options_type, values))
        bound, lacking = guard.call(partial(self._instantiate, plugin, options, guard))
        if bound.attributes:
            self.metrics.append(bound)
        elif name in self._asked_for:
            raise InputError(f"it needs {lacking}")

    def _instantiate(self, plugin: type[Metric], options: Options, guard: Guard) -> tuple[BoundMetric, str]:
        metric, attributes, lacking = plugin(options), {}, ""
        for attribute in self.columns.attributes:
            model, named = self.columns.model(attribute), self.columns.has_named_reference(attribute)
            try:
                needs = model.require(*metric.needs(model))
            except NotApplicable as error:
                lacking = str(error)
            else:
                limit = checked_limit(metric.limit(named_reference=named))
                claims = checked_claims(metric.claims(named_reference=named))
                attributes[attribute] = Applies(needs, limit, claims)
        return BoundMetric(plugin.name, plugin.summary, metric, attributes, guard), lacking

    def evaluate(self, tallies: Tallies, *, monitor: str, window: str, origin: str) -> Evaluation:
        """`origin` names the source, for the message that there is no data."""
        rows = float(tallies.cells(next(iter(self.columns.attributes))).weight.sum())
        no_data = None if rows > 0 else f"no data: {origin} has no usable rows in the window {window}"
        errors = dict(self.broken)
        findings: list[Finding] = []
        for attribute in self.columns.attributes:
            problem = no_data or tallies.too_many_groups(attribute)
            if not problem and not tallies.groups(attribute).names:
                problem = f"{attribute!r} is unknown for every row"
            for metric in self.metrics:
                if attribute in metric.attributes:
                    readings = self._readings(metric, tallies, attribute, problem, errors)
                    place, labels = (
                        (monitor, window, metric.name, attribute),
                        "label" in metric.attributes[attribute].needs,
                    )
                    findings += [Finding(*place, reading, uses_labels=labels) for reading in readings]
        summaries = tuple(_summary(tallies, attribute) for attribute in self.columns.attributes)
        return Evaluation(monitor, window, rows, tuple(findings), summaries, errors, no_data)

    def _readings(
        self, metric: BoundMetric, tallies: Tallies, attribute: str, problem: str | None, errors: dict[str, str]
    ) -> Sequence[Reading]:
        if not problem:
            try:
                return metric.measure(tallies, tallies.context(attribute))
            except (PluginError, InputError) as error:
                log.debug("metric failed", exc_info=True)
                problem = errors[metric.name] = str(error)
        return [Reading(group=None, rows=0, reason=problem, limit=metric.attributes[attribute].limit)]


def _summary(tallies: Tallies, attribute: str) -> AttributeSummary:
    cells, groups = tallies.cells(attribute), tallies.groups(attribute)
    index = groups.index(cells) - UNKNOWN
    unknown, *sizes = np.bincount(index, cells.weight, len(groups.names) + 1).tolist()
    if tallies.too_many_groups(attribute):
        return AttributeSummary(attribute, {}, {}, unknown)
    labelled: dict[str, float] = {}
    if tallies.columns.label:
        has_label = cells["label"] != UNKNOWN if tallies.layout.binary_label else cells["labelled"]
        counts = np.bincount(index, cells.weight * has_label, len(groups.names) + 1)[1:].tolist()
        labelled = dict(zip(groups.names, counts, strict=True))
    reference = tallies.context(attribute).reference
    return AttributeSummary(
        attribute,
        dict(zip(groups.names, sizes, strict=True)),
        labelled,
        unknown,
        None if reference is None else groups.names[reference],
        tallies.is_proxy(attribute),
    )
