"""Results for a person at a terminal: the worst finding first, in a sentence, and then the figures."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from fairwatch.config.columns import Columns
from fairwatch.evaluate.results import AttributeSummary, Evaluation, Finding, as_count
from fairwatch.export.documents import favourable_outcome
from fairwatch.export.snapshot import FeedStatus, MonitorSnapshot
from fairwatch.plugin import Limit

_WIDTH = 110
_FINDINGS_IN_WORDS = 3
_VERDICT_WORDS = {
    "breach": "Breach: the whole 95% interval is beyond the limit",
    "undecided": "Undecided: the 95% interval reaches both sides of the limit",
    "pass": "Pass: the whole 95% interval is within the limit",
}


def printable(text: str) -> str:
    """Users' text must not move the cursor or start a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _people(count: float) -> str:
    people = as_count(count)
    return f"{people:,}" if isinstance(people, int) else f"{people:,.1f}"


def _number(value: float | None, open_end: str = "") -> str:
    if value is None:
        return open_end
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.3g}"


def _limit(limit: Limit | None) -> str:
    if limit is None:
        return ""
    if limit.min is not None and limit.max is not None:
        return f"{limit.min:.4g} to {limit.max:.4g}"
    return f"at least {limit.min:.4g}" if limit.min is not None else f"at most {limit.max:.4g}"


def severity(finding: Finding) -> tuple[bool, bool, bool, float]:
    """Sorts the worst first: by verdict, the four-fifths rule before the rest, then by how sure and how far."""
    reading = finding.reading
    limit, value = reading.limit or Limit(), reading.value or 0.0
    low = -math.inf if reading.low is None else reading.low
    high = math.inf if reading.high is None else reading.high
    # A breach is ranked by the end of its interval that is nearest the limit, so that a tiny group does not lead.
    least, most = (low, high) if finding.verdict == "breach" else (value, value)
    beyond = [(limit.min - most) / (abs(limit.min) or 1)] if limit.min is not None else []
    beyond += [(least - limit.max) / (abs(limit.max) or 1)] if limit.max is not None else []
    return finding.verdict != "breach", finding.verdict == "pass", finding.metric != "disparate_impact", -max(beyond)


def _in_words(finding: Finding) -> str:
    reading = finding.reading
    sentence = reading.sentence or f"{finding.metric} of {reading.group or 'all groups'} is {_number(reading.value)}"
    verdict = _VERDICT_WORDS[str(finding.verdict)]
    return f"{sentence}. {verdict} ({finding.metric} by {finding.attribute}, {_limit(reading.limit)})."


def _headline(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.no_data:
        yield _paragraph(f"{evaluation.no_data[0].upper()}{evaluation.no_data[1:]}.")
        return
    limited = [finding for finding in evaluation.findings if finding.reading.limit]
    judged = sorted((finding for finding in limited if finding.verdict != "undefined"), key=severity)
    if not judged:
        reason = next((finding.reading.reason for finding in limited), "no metric here has a limit")
        yield _paragraph(f"No verdict: {reason}.")
        return
    yield _paragraph(_in_words(judged[0]))
    for finding in [each for each in judged[1:] if each.verdict == "breach"][: _FINDINGS_IN_WORDS - 1]:
        yield _paragraph(f"{finding.reading.sentence or _in_words(finding).rstrip('.')}.", "  Also in breach: ")
    verdicts = [finding.verdict for finding in limited]
    counts = [f"{verdicts.count(each)} {each}" for each in (*_VERDICT_WORDS, "undefined") if each in verdicts]
    yield f"Readings with a limit: {', '.join(counts)}."


def _aligned(rows: Sequence[Sequence[str]], right: Sequence[int]) -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row))
        yield f"  {'  '.join(cells)}".rstrip()


def _attribute(summary: AttributeSummary, findings: Sequence[Finding]) -> Iterator[str]:
    yield printable(summary.name + (f", compared with {summary.reference}" if summary.reference else ""))
    if summary.proxy:
        yield "  These are estimates from a proxy: each person counts toward each group by a probability."
    sizes = [("group", "people", "labelled" if summary.labelled else "")]
    for group, people in summary.rows.items():
        labelled = f"{math.floor(summary.labelled[group] / people * 1000 + 1e-9) / 10:g}%" if summary.labelled else ""
        sizes.append((group, _people(people), labelled))
    if summary.unknown_rows:
        sizes.append(("(unknown, left out)", _people(summary.unknown_rows), ""))
    yield from _aligned(sizes, right=(1, 2))
    yield ""
    rows, notes = [("metric", "group", "value", "95% interval", "limit", "verdict")], dict[str, int]()
    for at, finding in enumerate(findings):
        reading = finding.reading
        bounded = reading.low is not None or reading.high is not None
        note = f" [{notes.setdefault(reading.reason, len(notes) + 1)}]" if reading.reason else ""
        rows.append(
            (
                "" if at and findings[at - 1].metric == finding.metric else finding.metric,
                (reading.group or "(all)") + (f", {reading.subject}" if reading.subject else ""),
                _number(reading.value, "-"),
                f"{_number(reading.low, '-inf')} to {_number(reading.high, 'inf')}" if bounded else "",
                _limit(reading.limit),
                ("BREACH" if finding.verdict == "breach" else finding.verdict or "") + note,
            )
        )
    yield from _aligned(rows, right=(2,))
    for reason, number in notes.items():
        yield _paragraph(reason, f"  [{number}] ")
    # These say what their figures mean, or warn of what a figure hides.
    for reading in (finding.reading for finding in findings):
        if reading.sentence and not reading.subject and (reading.group is None or reading.details.get("notable")):
            yield _paragraph(f"{reading.sentence}.", "  * ")


def _caveats(evaluation: Evaluation) -> Iterator[str]:
    details = [finding.reading.details for finding in evaluation.findings]
    if step := max((each.get("score_step", 0) for each in details), default=0):
        yield f"Scores were rounded to multiples of {step:g}, after the decisions were made."
    if sampled := {finding.metric for finding in evaluation.findings if "sampled" in finding.reading.details}:
        yield _paragraph(f"Measured on an even sample of the rows: {', '.join(sorted(sampled))}.")
    for message in evaluation.errors.values():
        yield _paragraph(message, "Failed: ")


def _feed(status: FeedStatus) -> Iterator[str]:
    counts = [f"{status.rows_read:,} {'rows' if status.feed == 'predictions' else status.feed} read"]
    counts += [f"{status.duplicates:,} repeated"] * bool(status.duplicates)
    counts += [f"{status.expired:,} older than the retention"] * bool(status.expired)
    yield f"{', '.join(counts)}, {sum(count for count, _ in status.set_aside.values()):,} set aside."
    for reason, (count, where) in sorted(status.set_aside.items()):
        yield _paragraph(f"{count:,} {reason.replace('_', ' ')} (see {where})", "  ")
    if status.error:
        yield _paragraph(status.error, f"The source of {status.feed} failed: ")


def _window(
    columns: Columns, evaluation: Evaluation, feeds: Sequence[FeedStatus], remarks: Sequence[str] = ()
) -> Iterator[str]:
    yield from _headline(evaluation)
    if favourable := favourable_outcome(columns):
        yield _paragraph(f"The favourable outcome: {favourable}.")
    yield from map(_paragraph, remarks)
    for feed in feeds:
        yield from _feed(feed)
    yield from _caveats(evaluation)
    for summary in () if evaluation.no_data else evaluation.attributes:
        yield ""
        yield from _attribute(summary, [each for each in evaluation.findings if each.attribute == summary.name])


def audit_table(columns: Columns, evaluation: Evaluation, feed: FeedStatus, remarks: Sequence[str]) -> str:
    return "\n".join(_window(columns, evaluation, [feed], remarks)) + "\n"


def daemon_table(snapshots: Sequence[MonitorSnapshot]) -> str:
    parts = []
    for snapshot in snapshots:
        name = snapshot.monitor.name
        if snapshot.error:
            parts.append(f"== {name} ==\n{_paragraph(snapshot.error, 'Failed: ')}")
        for evaluation in snapshot.evaluations:
            lines = _window(snapshot.monitor, evaluation, snapshot.feeds)
            parts.append("\n".join([f"== {name}, window {evaluation.window} ==", *lines]))
    return "\n\n".join(parts) + "\n"
