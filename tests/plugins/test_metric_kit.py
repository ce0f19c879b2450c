"""The kit passes a sound metric and names each planted fault."""

import subprocess
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from fairwatch.auditing.reading import read_table
from fairwatch.config.columns import Columns
from fairwatch.plugin import InputError, Limit, Metric, Model, NotApplicable, RateClaim, Reading
from fairwatch.plugin.testing import ConformanceError, check_metric, context_for, tally_of
from fairwatch.stats.intervals import wilson


class BaseRate(Metric):
    name = "base_rate"
    summary = "The share of positive labels"

    def needs(self, model):
        if model.task != "classification":
            raise NotApplicable("classification")
        return model.require("label", "score")

    def measure(self, tally, context):
        hits, totals = tally.sizes(tally.label == 1), tally.sizes(tally.label >= 0)
        for name, k, n in zip(tally.groups, hits, totals, strict=True):
            low, high = map(float, wilson(k, n, context.alpha))
            yield Reading(group=name, rows=n, value=k / n if n else None, low=low, high=high, reason=None if n else "-")


def planted(**members):
    return type("Planted", (BaseRate,), members)


def before(prepare):
    """A metric that measures whatever `prepare(tally, context)` gives, or else what it was given."""

    def measure(self, tally, context):
        changed = prepare(tally, context)
        return BaseRate.measure(self, *(changed if isinstance(changed, tuple) else (tally, context)))

    return planted(measure=measure)


def after(change):
    return planted(measure=lambda self, *given: [change(reading) for reading in BaseRate.measure(self, *given)])


def with_labels(tally, labels):
    return replace(tally, fields={**tally.fields, "label": labels})


def overwrite(tally, _):
    tally.weight.flags.writeable = True
    tally.weight[:] *= 2


calls = count()

FAULTS = {
    "snake_case": planted(name="Base Rate"),
    "kept for fairwatch's own series": planted(name="verdict"),
    "one-line `summary`": planted(summary="two\nlines"),
    "lacks measure, needs": type("Bare", (Metric,), {"name": "bare", "summary": "-"}),
    "NotApplicable for every model": planted(needs=lambda self, model: Model().require("label")),
    "may name only": planted(needs=lambda self, model: {"labels"}),
    "claims but has no limit": planted(claims=lambda self, named_reference: [RateClaim(ratio=0.8)]),
    "lacks the metric's limit": planted(limit=lambda self, named_reference: Limit(max=0.5)),
    "no value on ordinary data": planted(measure=lambda self, tally, context: []),
    "this tally has no decision": before(lambda tally, _: tally.decision),
    "with one group: IndexError": before(lambda tally, _: tally.groups[1]),
    "with an empty group: ValueError": before(
        lambda tally, _: [tally.score[tally.group == at].max() for at in range(len(tally.groups))]
    ),
    "with a group of one row: ZeroDivisionError": before(lambda tally, _: [1 / (int(n) - 1) for n in tally.sizes()]),
    "with a constant score.*ZeroDivisionError": before(
        lambda tally, _: tally.weight.sum() > 9 and 1 / float(np.ptp(tally.score))
    ),
    "with hostile group names": before(lambda tally, _: [name.encode("ascii") for name in tally.groups]),
    "which is not a number": after(lambda reading: reading if reading.rows else replace(reading, value=np.nan)),
    "without rows has a value": after(lambda reading: replace(reading, value=reading.value or 0.0)),
    "compared with itself": after(lambda reading: replace(reading, reference="a")),
    "outside its own interval": after(lambda reading: replace(reading, low=2, high=3)),
    "more rows than its group has": after(lambda reading: replace(reading, rows=3 * reading.rows)),
    "different readings": after(lambda reading: replace(reading, details={"call": next(calls)})),
    "counts people and not cells": after(lambda reading: replace(reading, rows=0)),
    "SystemExit": before(lambda *_: sys.exit(1)),
    "read-only": before(lambda tally, _: tally.score.sort()),
    "changed the tally": before(overwrite),
    "gives a value where none is known": before(lambda t, context: (with_labels(t, np.nan_to_num(t.label)), context)),
    "weights change no value": before(lambda t, context: (replace(t, weight=np.full(len(t.weight), 2**-9)), context)),
    "ignore `context.alpha`": before(lambda tally, context: (tally, replace(context, alpha=0.05))),
}


def test_a_sound_metric_passes():
    assert check_metric(BaseRate) is None


def test_a_metric_may_refuse_weights_aloud():
    def refuse(tally, _):
        if tally.weight.sum() > 1000:
            raise InputError("it cannot use weights")

    assert check_metric(before(refuse)) is None


@pytest.mark.parametrize("message", FAULTS)
def test_a_planted_fault_is_named(message):
    with pytest.raises(ConformanceError, match=message):
        check_metric(FAULTS[message])


def test_the_kit_needs_neither_pytest_nor_the_host():
    code = "import sys, fairwatch.plugin.testing; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "pytest" not in modules
    assert {name.split(".")[1] for name in modules if name.startswith("fairwatch.")} <= {"plugin", "stats"}


def test_equal_rows_merge_into_sorted_read_only_cells():
    tally = tally_of(list("baaab"), score=[1, 9, 2, 9, 5], label=[1, None, 0, None, 1], weight=[1, 2, 3, 4, 0])
    assert tally.groups == ("a", "b")
    assert (tally.group.tolist(), tally.score.tolist(), tally.weight.tolist()) == ([0, 0, 1], [2, 9, 1], [3, 6, 1])
    np.testing.assert_array_equal(tally.label, [0, np.nan, 1])
    assert not any(array.flags.writeable for array in (tally.group, tally.weight, tally.score, tally.label))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scores": [1]}, "no field 'scores'"),
        ({"score": [1, 2]}, "one entry for each"),
        ({"decision": [None]}, "missing"),
    ],
)
def test_lists_that_make_no_tally_are_refused(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tally_of(["a"], **fields)


def test_a_tally_and_context_from_lists_equal_the_hosts():
    random = np.random.default_rng(3)
    group = random.choice(list("abcd"), 300, p=[0.5, 0.3, 0.17, 0.03]).tolist()
    fields = {name: random.integers(2, size=300).tolist() for name in ("score", "decision")}
    fields["label"] = [[0, 1, None][at] for at in random.integers(3, size=300)]
    for adverse in (False, True):
        columns = Columns(protected=["group"], adverse=adverse, **{name: name for name in fields})
        hosts = read_table(pa.table({"group": group, **fields}), columns).tallies
        ours, theirs = tally_of(group, **fields), hosts.tally("group", fields)
        assert context_for(ours, adverse=adverse) == hosts.context("group")
        cells = [
            sorted(map(str, zip(each.group, each.weight, each.score, each.decision, each.label, strict=True)))
            for each in (ours, theirs)
        ]
        assert cells[0] == cells[1]
