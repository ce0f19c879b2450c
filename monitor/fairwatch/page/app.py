"""The WSGI application behind the status page, /api/v1/history and /api/v1/explanation."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from fairwatch.evaluate.vocabulary import list_values
from fairwatch.history.database import FOREVER, History, Point
from fairwatch.history.readings import shown, to_json
from fairwatch.ingest.wall_clock import DAY, micros
from fairwatch.page.background import Background
from fairwatch.page.query import NotFound, Query
from fairwatch.page.rendering import content_security_policy, render
from fairwatch.page.status import Status
from fairwatch.page.study import Study, question_for, study
from fairwatch.page.timeline import breach_began, timeline
from fairwatch.page.view import View
from fairwatch.plugin import InputError, Json

if TYPE_CHECKING:
    from fairwatch.daemon.fleet import Fleet
    from fairwatch.daemon.runner import Runner

PAGE_PATIENCE_SECONDS = 3
API_PATIENCE_SECONDS = 10
_CHART_SPAN = 30 * DAY
_ALERTS_LISTED = 50


class Unavailable(Exception):
    """The answer is not there yet."""


def application(fleet: Fleet) -> WSGIApplication:
    return _Pages(fleet)


class _Pages:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._studies: WeakKeyDictionary[Runner, Background[Study]] = WeakKeyDictionary()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # WSGI hands over the request's bytes as Latin-1.
        path, parameters = (
            environ.get(key, "").encode("latin-1").decode(errors="replace") for key in ("PATH_INFO", "QUERY_STRING")
        )
        is_api, method = path.startswith("/api/"), environ["REQUEST_METHOD"]
        # Links are relative, so that the pages work under a proxy's prefix.
        root = "../" * (path.count("/") - 1) or "./"
        status, problem, body = HTTPStatus.OK, "", ""
        try:
            body = self._route(path, Query.parse(parameters, strict=is_api), root)
        except InputError as error:
            status, problem = (
                HTTPStatus.NOT_FOUND if isinstance(error, NotFound) else HTTPStatus.BAD_REQUEST,
                str(error),
            )
        except Unavailable as error:
            status, problem = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        if problem and is_api:
            body = json.dumps({"error": problem})
        elif problem:
            body = render("problem.html", status=status.phrase, message=problem[:1].upper() + problem[1:], root=root)
        content = body.encode(errors="replace")
        headers = [
            ("Content-Type", "application/json" if is_api else "text/html; charset=utf-8"),
            ("Content-Length", str(len(content))),
            ("Content-Security-Policy", f"{content_security_policy()}; frame-ancestors 'none'"),
            ("X-Content-Type-Options", "nosniff"),
            ("Referrer-Policy", "no-referrer"),
            ("Cache-Control", "no-store"),
            *[("Retry-After", "5")] * (status == HTTPStatus.SERVICE_UNAVAILABLE),
        ]
        start_response(f"{status.value} {status.phrase}", headers)
        return [] if method == "HEAD" else [content]

    def _route(self, path: str, query: Query, root: str) -> str:
        runners = dict(self._fleet.runners)
        match path.rstrip("/").split("/")[1:]:
            case [] if len(runners) > 1:
                statuses = sorted((Status(runner.snapshot) for runner in runners.values()), key=lambda each: each.rank)
                return render("overview.html", statuses=statuses, now=time.time())
            case []:
                return self._monitor(_named(runners, None), query, root)
            case ["monitors", name]:
                return self._monitor(_named(runners, name), query, root)
            case ["api", "v1", "history"]:
                return json.dumps(_history(_named(runners, query.monitor), query), allow_nan=False)
            case ["api", "v1", "explanation"]:
                return json.dumps(self._explanation(_named(runners, query.monitor), query), allow_nan=False)
        raise NotFound("there is no such page")

    def _study(self, runner: Runner, status: Status, view: View, query: Query, patience: float) -> Study:
        question = question_for(status, view)

        def work() -> Study:
            with runner.exclusive() as store:
                return study(store, view, question, query)

        times = query.start, query.end, query.before_from, query.before_to
        key = view.focus.window, view.focus.attribute, question, times
        outcome = self._studies.setdefault(runner, Background()).get(key, status.snapshot.time, work, patience)
        if outcome is None:
            raise Unavailable("This is still being worked out; ask again in a moment.")
        if outcome.value is None:
            raise Unavailable(f"This could not be worked out: {outcome.error}.")
        return outcome.value

    def _explanation(self, runner: Runner, query: Query) -> Json:
        status = Status(runner.snapshot)
        if not status.findings:
            raise Unavailable(status.headline())
        view = View(status, query)
        for key, known in view.unmatched.items():
            raise NotFound(f"no reading has the {key} {getattr(query, key)!r}; there are {list_values(known)}")
        if question_for(status, view) is None:
            raise NotFound(f"no two groups of {view.focus.attribute} have decisions or scores to compare")
        return self._study(runner, status, view, query, API_PATIENCE_SECONDS).explanation

    def _monitor(self, runner: Runner, query: Query, root: str) -> str:
        status = Status(runner.snapshot)
        snapshot = status.snapshot
        view = View(status, query) if status.findings else None
        values: dict[str, object] = dict.fromkeys(("chart", "alerts", "history_problem", "question", "study"))
        values["headline"] = status.headline()
        if view:
            values["question"] = question_for(status, view)
            try:
                values["study"] = self._study(runner, status, view, query, PAGE_PATIENCE_SECONDS)
            except Unavailable as error:
                values["study_problem"] = str(error)
            try:
                values.update(_past(History(runner.setup.folder), status, view))
            except InputError as error:
                values["history_problem"] = str(error)
        return render(
            "monitor.html",
            **values,
            status=status,
            snapshot=snapshot,
            view=view,
            query=query,
            root=root,
            repairs=status.section("repairs") or [],
            set_aside=[(reason, *entry) for feed in snapshot.feeds for reason, entry in feed.set_aside.items()],
        )


def _named(runners: dict[str, Runner], name: str | None) -> Runner:
    if name is None and len(runners) == 1:
        return next(iter(runners.values()))
    if name is None:
        raise InputError(f"say which `monitor`: {list_values(list(runners))}")
    if name not in runners:
        raise NotFound(f"there is no monitor {name!r}; there are {list_values(list(runners))}")
    return runners[name]


def _past(history: History, status: Status, view: View) -> dict[str, object]:
    """The parts of a monitor's page that come from its history."""
    start, min_rows = round((status.snapshot.time or 0) * 1e6) - _CHART_SPAN, status.snapshot.monitor.min_rows

    def points(window: str, metric: str, attribute: str) -> list[Point]:
        return [shown(point, min_rows) for point in history.points(window, metric, attribute, start)]

    focus, worst, alerts = view.focus, status.worst, history.alerts()
    began = None
    if worst and worst.verdict == "breach" and not status.firing_since(worst):
        began = breach_began(points(worst.window, worst.metric, worst.attribute), worst.reading.group)
    others = [peer.reading.group for peer in view.peers]
    return {
        "headline": status.headline(began),
        "chart": timeline(points(focus.window, focus.metric, focus.attribute), alerts, focus, others),
        "alerts": alerts[::-1][:_ALERTS_LISTED],
    }


def _history(runner: Runner, query: Query) -> Json:
    """One metric of one attribute in one window; by default the first of each."""
    monitor, history = runner.setup.monitor, History(runner.setup.folder)
    start = micros(query.start) if query.start else -FOREVER
    end = micros(query.end) if query.end else FOREVER
    series = history.series()
    first = {
        "window": monitor.windows[0].name,
        "metric": next((metric.name for metric in runner.evaluator.metrics), ""),
        "attribute": next(iter(monitor.attributes)),
    }
    chosen = {key: getattr(query, key) or first[key] for key in first}
    for at, (key, value) in enumerate(chosen.items()):
        if value not in (known := dict.fromkeys([first[key], *(each[at] for each in series)])):
            raise NotFound(f"the history has no {key} {value!r}; it has {list_values(list(known))}")
    points = [to_json(shown(point, monitor.min_rows)) for point in history.points(**chosen, start=start, end=end)]
    return {
        "monitor": monitor.name,
        **chosen,
        "points": [
            {
                "time": point["time"],
                "configuration": point["configuration"],
                "readings": [each for each in point["readings"] if query.group in (None, each["group"])],
            }
            for point in points
        ],
        "alerts": [to_json(alert) for alert in history.alerts(start, end)],
        "configurations": [to_json(configuration) for configuration in history.configurations()],
    }
