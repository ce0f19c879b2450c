"""Fits a plan on some rows and checks it on others. The command line and the daemon share this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairwatch.config.columns import Columns
from fairwatch.config.repairs import DEFAULT_SEED
from fairwatch.evaluate.tallies import Tallies
from fairwatch.evaluate.vocabulary import list_values
from fairwatch.groups import group_key, unknown_keys
from fairwatch.host.guard import Guard
from fairwatch.host.options import validated
from fairwatch.host.registry import Registry
from fairwatch.plugin import Context, Field, InputError, Json, NotApplicable, Repair, Rule, Tally
from fairwatch.repair.document import VALUES, Document, Group, Outcome, Part, Value
from fairwatch.repair.draws import key_for
from fairwatch.repair.figures import CurvePoint, Figures, GroupChange, Trial
from fairwatch.repair.plan import DECISION_CUTOFF, Plan
from fairwatch.repair.run import probe
from fairwatch.repair.samples import Sample, sample_of

FIT_TIMEOUT_SECONDS = 3600
_COMPARED_METHODS = ("geometric", "random")
_ALMOST_NOBODY = 0.01
_GREAT_CHANGE = 0.5
"""As a share of those who had the rarer outcome."""
_OUTCOMES: frozenset[Field] = frozenset({"score", "decision", "label"})


class FeatureColumns(Columns):
    """A table of features that no model has read yet."""

    def _check_outputs(self) -> None:
        return


@dataclass(frozen=True)
class Fitted:
    plan: Plan
    notes: Sequence[str]
    sample: Sample
    """The people of the groups that the plan covers."""

    @property
    def rows(self) -> float:
        return float(self.sample.tally.weight.sum())

    @property
    def level(self) -> float | None:
        return getattr(self.plan.rule, "level", None)


@dataclass(frozen=True)
class Checked:
    """What a plan does to the rows that it was checked on."""

    rows: float
    enough: bool
    """Whether two of the checked groups have `min_rows`."""
    before: Figures
    after: Figures
    groups: Sequence[GroupChange]
    notes: Sequence[str]
    curves: Mapping[str, Sequence[CurvePoint]]


class Fitter:
    """One repair of one attribute. The plugin runs under guard, so any call may raise PluginError or InputError."""

    def __init__(
        self,
        plugin: type[Repair],
        options: Mapping[str, Any],
        columns: Columns,
        attribute: str,
        *,
        seed: str = DEFAULT_SEED,
        timeout: float = FIT_TIMEOUT_SECONDS,
    ) -> None:
        if any(columns.protected[part].probabilities for part in columns.attributes[attribute]):
            raise InputError(f"a repair needs each person's group, and {attribute!r} is known only as probabilities")
        self.plugin, self.columns, self.attribute, self.seed = plugin, columns, attribute, seed
        self.model = columns.model(attribute)
        self._scoreless = columns.score is None and columns.decision is not None
        if self._scoreless:
            self.model = replace(self.model, available=self.model.available | {"score"}, threshold=DECISION_CUTOFF)
        self._guard = Guard(plugin.name, timeout)
        self._repair, self._needs = self._guard.call(partial(self._bind, options))

    @classmethod
    def named(
        cls, method: str, options: Mapping[str, Any], columns: Columns, attribute: str, registry: Registry | None = None
    ) -> "Fitter":
        return cls((registry or Registry.discover(only=method)).repair(method), options, columns, attribute)

    def _bind(self, options: Mapping[str, Any]) -> tuple[Repair, frozenset[Field]]:
        repair = self.plugin(validated(self.plugin.options_type, options))
        try:
            return repair, self.model.require(*repair.needs(self.model))
        except NotApplicable as lack:
            raise InputError(f"the repair {self.plugin.name} needs {lack}") from None

    def plan(self, tallies: Tallies) -> Plan:
        """Fit on all the rows, with no check."""
        return self.fit(sample_of(tallies, self.attribute, self._needs)).plan

    @property
    def fields(self) -> frozenset[Field]:
        """Those that the repair reads, and those that its check does."""
        return self._needs | (self.model.available & _OUTCOMES if self._needs & _OUTCOMES else frozenset())

    def sample(self, tallies: Tallies) -> Sample:
        return sample_of(tallies, self.attribute, self.fields)

    def fit(self, sample: Sample) -> Fitted:
        return self._guard.call(partial(self._fit, sample))

    def check(self, fitted: Fitted, sample: Sample, *, beside: Sequence["Fitter"] | None = None) -> Checked:
        """With `beside`, a rule with a level also gets its curve, and so do these other repairs."""
        return self._guard.call(partial(self._check, fitted, sample, beside))

    def companions(self, registry: Registry) -> list["Fitter"]:
        """The repairs whose curves belong beside this one's."""
        if self.plugin.name not in ("total", *_COMPARED_METHODS) or "features" in self._needs:
            return []
        others = [registry.repair(name) for name in _COMPARED_METHODS if name != self.plugin.name]
        return [Fitter(plugin, {"level": 1}, self.columns, self.attribute) for plugin in others]

    def _context(self, sample: Sample) -> Context:
        parts = self.columns.attributes[self.attribute]
        wanted = tuple(group_key(self.columns.protected[part].reference) for part in parts)
        named = self.columns.has_named_reference(self.attribute) and wanted in sample.keys
        reference = sample.keys.index(wanted) if named else int(sample.sizes.argmax())
        return Context(model=self.model, attribute=self.attribute, reference=reference, named_reference=named)

    def _as_needed(self, tally: Tally) -> Tally:
        fields = {name: values for name, values in tally.fields.items() if name in self._needs}
        for shared in (tally.group, tally.weight, *fields.values()):
            shared.flags.writeable = False
        return replace(tally, fields=fields)

    def _usable(self, sample: Sample) -> tuple[Sample, list[str]]:
        """The groups that can be fitted, and a note on each that cannot."""
        tally, sizes = sample.tally, sample.sizes
        small = sizes < max(self.model.min_rows, np.finfo(float).tiny)
        left_out = dict.fromkeys(np.flatnonzero(sizes == 0).tolist(), "") | {
            **self._repair.leaves_out(self._as_needed(tally))
        }
        # The reason could give away the outcomes of a small group.
        reasons = [f"{tally.groups[g]!r} has {'too few rows' if small[g] else left_out[g]}" for g in sorted(left_out)]
        kept = [group for group in range(len(sizes)) if group not in left_out]
        if len(kept) < 2:
            found = "; ".join(reasons[:3]) or f"groups seen: {list_values(tally.groups)}"
            raise InputError(f"a repair needs two groups of {self.attribute!r} to fit on ({found})")
        notes = [f"The group {reason}, so the plan leaves its rows as they are." for reason in reasons]
        if few := [tally.groups[group] for group in kept if small[group]]:
            notes.append(f"Fitted on fewer than {self.model.min_rows} rows, and so unreliable: {list_values(few)}.")
        return sample.of_groups([sample.keys[g] for g in kept], [tally.groups[g] for g in kept]), notes

    def _fit(self, sample: Sample) -> Fitted:
        sample, notes = self._usable(sample)
        rule = self._repair.fit(self._as_needed(sample.tally), self._context(sample))
        if not isinstance(rule, self.plugin.rule_type):
            raise TypeError(f"fit() must return its rule_type, {self.plugin.rule_type.__name__}")
        # The rule that is checked is the one that a reader of the file will get.
        saved = rule.model_dump(mode="json")
        rule = self.plugin.rule_type.model_validate(saved)
        if not 0 <= getattr(rule, "level", 0) <= 1:
            raise ValueError("a rule's `level` must be from 0 to 1")
        plan = Plan(self._document(rule, saved, sample), rule)
        if step := sample.tally.score_step:
            notes.append(f"Fitted on scores rounded to steps of {step:g}, so the plan cannot tell closer ones apart.")
        return Fitted(plan, notes + self._notes_on_decisions(sample.tally, plan), sample)

    def _check(self, fitted: Fitted, sample: Sample, beside: Sequence["Fitter"] | None) -> Checked:
        covered = sample.of_groups(fitted.sample.keys, fitted.sample.tally.groups)
        if np.count_nonzero(covered.sizes) < 2:
            raise InputError("the rows to check the plan on hold fewer than two of its groups")
        trial, rule = Trial(covered.tally, self._context(covered), scoreless=self._scoreless), fitted.plan.rule
        after, notes = trial.after(rule), []
        if len(covered.tally.weight) < len(sample.tally.weight):
            notes.append("The figures leave out groups that the plan does not cover.")
        if not trial.enough:
            notes.append(f"Fewer than two groups have {self.model.min_rows} checked rows, so the figures say little.")
        elif trial.too_small:
            notes.append(
                f"Too few checked rows (under {self.model.min_rows}) to compare: {list_values(trial.too_small)}."
            )
        changes = trial.changes(after)
        notes += _notes_on_overall_rate(changes, from_labels="label" in self._needs)
        curves = {}
        if beside is not None and fitted.level is not None and "features" not in fitted.plan.document.gives:
            rules = {each.plugin.name: each.fit(fitted.sample).plan.rule for each in beside}
            rules |= {} if self.plugin.name == "total" else {self.plugin.name: rule}
            curves = {name: trial.curve(rules[name]) for name in sorted(rules)}
        return Checked(
            rows=float(covered.tally.weight.sum()),
            enough=trial.enough,
            before=trial.figures(trial.before),
            after=trial.figures(after),
            groups=changes,
            notes=notes,
            curves=curves,
        )

    def _notes_on_decisions(self, tally: Tally, plan: Plan) -> list[str]:
        if "decision" in plan.document.reads:
            return ["The model has no score, so a positive decision counts as a score of 1 and any other as 0."]
        if "score" not in plan.document.gives or not {"score", "decision"} <= tally.fields.keys():
            return []
        if self.model.threshold is None:
            return ["The score has no threshold, so the plan gives scores and no decisions."]
        differs = np.average((tally.score >= self.model.threshold) != tally.decision, weights=tally.weight)
        if not differs:
            return []
        return [f"{100 * differs:.2g}% of the logged decisions do not follow the threshold; every repaired one does."]

    def _document(self, rule: Rule, saved: dict[str, Json], sample: Sample) -> Document:
        columns, tally, decision = self.columns, sample.tally, self.columns.decision
        reads: list[Value] = [name for name in VALUES if name in self._needs and name != "decision"]
        features = columns.features if "features" in reads else ()
        given = probe(rule, len(tally.groups), len(features))
        gives = [name for name in VALUES if name in given]
        if "score" in gives and "decision" not in gives and self.model.threshold is not None:
            gives.append("decision")
        if self._scoreless:
            reads = ["decision" if name == "score" else name for name in reads]
            gives = [name for name in gives if name != "score"]
        settings = {part: columns.protected[part] for part in columns.attributes[self.attribute]}
        return Document(
            method=self.plugin.name,
            description=rule.describe(tally.groups),
            attribute=self.attribute,
            protected=tuple(
                Part(column=name, bands=each.bands, unknown=tuple(sorted(unknown_keys(each.unknown))))
                for name, each in settings.items()
            ),
            groups=tuple(
                Group(name=name, keys=keys, rows=rows)
                for name, keys, rows in zip(tally.groups, sample.keys, sample.sizes.tolist(), strict=True)
            ),
            score=columns.score.column if columns.score else None,
            threshold=columns.threshold,
            decision=Outcome.model_validate(decision, from_attributes=True) if decision else None,
            features=features,
            reads=tuple(reads),
            gives=tuple(gives),
            key=key_for(self.seed),
            rule=saved,
        )


def _notes_on_overall_rate(groups: Sequence[GroupChange], *, from_labels: bool) -> list[str]:
    """A rule that turns everyone away is perfectly fair, and the figures of fairness alone would commend it."""

    def overall(rates: Sequence[float | None]) -> float | None:
        known = [(rate, group.rows) for rate, group in zip(rates, groups, strict=True) if rate is not None]
        return sum(rate * rows for rate, rows in known) / sum(rows for _, rows in known) if known else None

    before, after = overall([each.rate_before for each in groups]), overall([each.rate_after for each in groups])
    if after is None or (before is not None and abs(after - before) <= _GREAT_CHANGE * min(before, 1 - before) + 1e-9):
        return []
    constant = min(after, 1 - after) < _ALMOST_NOBODY
    if before is None and not constant:
        return []
    effect = "decides almost everyone alike" if constant else "changes the overall rate greatly"
    note = f"Warning: the plan {effect}. It gives {100 * after:.3g}% of the checked rows the favourable outcome"
    note += "." if before is None else f", where {100 * before:.3g}% had it."
    if from_labels:
        note += (
            " It minimises errors, which can do that where one label is rare or the label runs against the score."
            " The methods total, geometric and random keep the threshold."
        )
    return [note]
