"""`fairwatch check`."""

from collections.abc import Container
from contextlib import ExitStack, closing
from pathlib import Path

import click
import numpy as np

from fairwatch.config.loader import load_config
from fairwatch.config.monitor import Monitor
from fairwatch.daemon.fleet import host_for, make_runner
from fairwatch.daemon.http import tls_adapter
from fairwatch.daemon.intake import Intake
from fairwatch.daemon.runner import Runner, clock
from fairwatch.evaluate.layout import group_column
from fairwatch.evaluate.results import rfc3339
from fairwatch.evaluate.vocabulary import Vocabulary, list_values
from fairwatch.export.documents import favourable_outcome
from fairwatch.export.table import printable
from fairwatch.groups import group_key
from fairwatch.host.guard import PluginError
from fairwatch.host.registry import Registry
from fairwatch.ingest.set_aside import SetAsideLog
from fairwatch.plugin import InputError
from fairwatch.pushdown.remote import Remote
from fairwatch.store.state import MARKER, read_salt

_ROWS_TO_TRY = 20_000


@click.command("check")
@click.argument("config", type=click.Path(path_type=Path))
def command(config: Path) -> None:
    """Load the configuration, and try the first rows of each source. Nothing is stored."""
    loaded = load_config(config)
    host = host_for(loaded, Registry.discover(), None)
    tls_adapter(loaded)
    if (loaded.state_folder / MARKER).exists():
        read_salt(loaded.state_folder)
    problems = []
    with ExitStack() as stack:
        indices = range(len(loaded.config.monitors))
        for runner in [stack.enter_context(closing(make_runner(loaded, index, host))) for index in indices]:
            name = runner.monitor.name
            click.echo(f"{name}: {', '.join(metric.name for metric in runner.evaluator.metrics)}")
            if favourable := favourable_outcome(runner.monitor):
                click.echo(printable(f"  the favourable outcome: {favourable}"))
            for message in runner.evaluator.broken.values():
                click.echo(printable(f"  warning: {message}"))
            for feed in (each for each in runner.intakes if each == "predictions" or not runner.pushes_down):
                try:
                    lines = _survey(runner) if runner.pushes_down else _try(runner, runner.intakes[feed])
                except (InputError, PluginError) as error:
                    lines = [f"{feed}: failed"]
                    problems.append(f"{name}, {feed}: {error}")
                for line in lines:
                    click.echo(printable(loaded.secrets.scrub(f"  {line}")))
    for problem in host.registry.failures.values():
        click.echo(f"Warning: {problem}", err=True)
    if problems:
        raise InputError(loaded.secrets.scrub("\n".join(problems)))
    click.echo(f"{config} is good")


def _try(runner: Runner, intake: Intake) -> list[str]:
    title = f"{intake.feed} from {intake.source.name}"
    set_aside, usable, last = SetAsideLog(), 0, None
    with closing(intake.source.batches({})) as batches:
        for batch in batches:
            recorded = intake.recorder.record(batch)
            set_aside, usable = set_aside.plus(recorded.set_aside), usable + int(recorded.kept.sum())
            last = recorded if recorded.kept.any() else last
            if usable + set_aside.total >= _ROWS_TO_TRY:
                break
    reasons = _reasons(set_aside, usable)
    if last is None:
        return [f"{title}: no rows yet"]
    lines = [f"{title}: {usable:,} usable rows{' at the start' * (usable + set_aside.total >= _ROWS_TO_TRY)}"]
    newest = int(last.records["time"].max()) if intake.feed == "predictions" else None
    doubts = _doubts(runner.monitor, intake.recorder.vocabulary, last.records, newest)
    if intake.feed == "predictions" and runner.monitor.id:
        ids = last.records["id_high"][last.records["id_high"] != 0]
        if 2 * (distinct := len(np.unique(ids))) < len(ids):
            doubts.append(
                f"{len(ids):,} rows have only {distinct:,} values of {runner.monitor.id.column!r}, and rows with one "
                "`id` count once; it must name a prediction, not a person"
            )
    return lines + [f"warning: {warning}" for warning in (*reasons, *doubts)]


def _survey(runner: Runner) -> list[str]:
    """The first query of a cycle, which has the engine join and count all the rows."""
    monitor, title = runner.monitor, f"pushed down to {runner.sources['predictions'].name}"
    remote = Remote(monitor, runner.sources, Vocabulary(), now=clock(), horizon=None)
    totals, usable, span = remote.totals(None), int(remote.outline.rows.sum()), remote.span()
    reasons = _reasons(totals.pop("predictions").set_aside, usable)
    if span is None:
        return [f"{title}: no rows yet"]
    joined = "".join(f", {each.read:,} with {feed}" for feed, each in sorted(totals.items()))
    doubts = _doubts(monitor, remote.vocabulary, list(map(group_column, monitor.protected)), span[1])
    return [f"{title}: {usable:,} usable rows{joined}", *(f"warning: {warning}" for warning in (*reasons, *doubts))]


def _reasons(set_aside: SetAsideLog, usable: int) -> list[str]:
    reasons = [f"{each.count:,} set aside as {each.reason} (see {each.where})" for each in set_aside.entries.values()]
    if reasons and not usable:
        raise InputError(f"no row is usable: {'; '.join(reasons)}")
    return reasons


def _doubts(monitor: Monitor, vocabulary: Vocabulary, columns: Container[str], newest: int | None) -> list[str]:
    """What would leave readings undefined, unless later rows differ from these."""
    doubts = list(vocabulary.unmatched_positives(monitor).values())
    for name, settings in monitor.protected.items():
        if group_column(name) in columns:
            groups = vocabulary.names(monitor, group_column(name))
            if len(groups) < 2:
                doubts.append(f"{name!r} has fewer than two groups; groups seen: {list_values(groups)}")
            elif settings.reference and group_key(settings.reference) not in map(group_key, groups):
                doubts.append(
                    f"the reference {settings.reference!r} matches no row; groups seen: {list_values(groups)}"
                )
    lengths = [window.length.total_seconds() if window.length else np.inf for window in monitor.windows]
    if newest is not None and newest / 1e6 < clock() / 1e6 - max(lengths):
        doubts.append(
            f"these rows end at {rfc3339(newest / 1e6)}, before every window; the window `all` would hold them"
        )
    return doubts
