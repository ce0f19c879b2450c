"""What push-down cannot do, said before a monitor starts."""

from collections.abc import Mapping

from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.evaluate.layout import Layout
from fairwatch.host.options import under
from fairwatch.ingest.feed import GuardedSource
from fairwatch.ingest.recorder import Feed
from fairwatch.plugin import InputError

NEEDS_ROWS = "it needs each row's own values, and push-down fetches only counts"
_INSTEAD = "use a second monitor that reads a sample of the rows"


def unserved_fields(monitor: Monitor) -> dict[str, str]:
    """Why a metric that needs one of these fields has no value."""
    return {"label": NEEDS_ROWS} if monitor.label and not Layout(monitor).binary_label else {}


def pushes_down(evaluator: Evaluator, monitor: Monitor, sources: Mapping[Feed, GuardedSource]) -> bool:
    """Raises InputError where the settings ask for push-down and for something that it cannot give."""
    engines = {feed: source.engine for feed, source in sources.items()}
    if not any(engines.values()):
        return False
    places = {feed: engine and [sources[feed].name, engine.place] for feed, engine in engines.items()}
    for feed, place in places.items():
        if place != places["predictions"]:
            with under("label" if feed == "labels" else feed, "source"):
                raise InputError(
                    f"push-down joins the {feed} where the predictions are, so both sources must push down, and to "
                    "the same database or Spark cluster"
                )
    if monitor.time is None:
        with under("source"):
            raise InputError("push-down needs a `time` column, since the rows keep no record of when they arrived")
    _refuse_single_rows(evaluator, monitor)
    return True


def _refuse_single_rows(evaluator: Evaluator, monitor: Monitor) -> None:
    settings: dict[tuple[str, ...], object] = {("features",): monitor.features, ("query",): monitor.query}
    settings |= {("protected", name, "probabilities"): each.probabilities for name, each in monitor.protected.items()}
    for place, value in settings.items():
        if value:
            with under(*place):
                raise InputError(f"{NEEDS_ROWS}; {_INSTEAD}")
    listed, unserved = {name.lower() for name in monitor.metrics or ()}, unserved_fields(monitor)
    for metric in evaluator.metrics:
        if metric.name in listed and any(each.needs & unserved.keys() for each in metric.attributes.values()):
            with under("metrics", metric.name):
                raise InputError(f"{NEEDS_ROWS}; {_INSTEAD}")
