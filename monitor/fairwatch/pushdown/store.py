"""A store that holds no rows and asks the engine for every span. Its file keeps only the state of the stages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.cells import Cells, Period
from fairwatch.evaluate.layout import group_column
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.groups import UNKNOWN
from fairwatch.ingest.feed import GuardedSource
from fairwatch.ingest.recorder import Feed
from fairwatch.ingest.wall_clock import HOUR, micros
from fairwatch.plugin import InputError, Json
from fairwatch.pushdown.arrivals import Pictures
from fairwatch.pushdown.remote import Remote
from fairwatch.store.database import Arrays
from fairwatch.store.generations import SUPERSEDED_SECONDS, remove_superseded
from fairwatch.store.ledger import FeedTotals, Ledger
from fairwatch.store.meaning import Origin
from fairwatch.store.monitor import Arrivals, MonitorStore
from fairwatch.store.periods import BEGINNING, END
from fairwatch.store.state import State

_KEY = "pushdown"
_VERSION = 1
_QUANTILE_BUCKETS = 4096


def horizon_at(monitor: Monitor, now: int) -> int | None:
    """Where retention starts. It moves in steps, so that most cycles find the old buckets as they were."""
    if monitor.keep_for is None:
        return None
    length = micros(monitor.keep_for)
    step = min(max(length // 100, 1), HOUR)
    return (now - length) // step * step


def _span(start: int | None, end: int | None) -> tuple[int, int]:
    return BEGINNING if start is None else int(start), END if end is None else int(end)


@dataclass
class _RemotePeriod:
    """It serves as a moving window too, though one that keeps nothing between cycles."""

    store: "PushdownStore"
    start: int = 0
    end: int = 0
    exact: bool = False

    def cells(self, names: Sequence[str]) -> Cells:
        remote = self.store.remote
        step = remote.step(self.start, self.end, exact=self.exact) if "score" in names else 0.0
        return remote.timed_cells(names, self.start, self.end, step=step).merged(names)

    def move(self, start: int, end: int) -> bool:
        self.start, self.end = start, end
        return True

    def rest(self) -> None:
        self.store.rest()


class PushdownStore(MonitorStore):
    """Retention deletes nothing here: it is how far back the queries look, once a first cycle has seen it all."""

    def __init__(self, state: State, monitor: Monitor, sources: Mapping[Feed, GuardedSource]) -> None:
        super().__init__(state, monitor, {feed: Origin([_KEY, each.identity], True) for feed, each in sources.items()})
        self._sources = sources
        self._remote: Remote | None = None
        self._horizon: int | None = None
        self._next_horizon: int | None = None
        self._held = Ledger()
        """The most that has been counted from the horizon on. The running totals grow by what goes beyond it."""
        if saved := self.state(_KEY):
            if saved["version"] > _VERSION:
                self.close()
                raise InputError(
                    "the state of push-down was saved by a newer fairwatch; upgrade, or use another `state`"
                )
            self.vocabulary, self._horizon = Vocabulary.from_json(saved), saved["horizon"]
            self.ledger, self._held = Ledger.from_json(saved["ledger"]), Ledger.from_json(saved["held"])
        self._pictures = Pictures(self.database)

    @property
    def remote(self) -> Remote:
        if self._remote is None:
            raise InputError(
                f"the {self._sources['predictions'].name} source has not answered, and no rows are kept here"
            )
        return self._remote

    def survey(self, now: int) -> None:
        """Begin a cycle."""
        self._remote, wanted = None, horizon_at(self.columns, now)
        if self._horizon is not None and (wanted is None or wanted < self._horizon):
            self._horizon, self.ledger = wanted, replace(self.ledger, deleted_before=wanted)
        cuts = [] if wanted is None else [wanted]
        remote = Remote(self.columns, self._sources, self.vocabulary, now=now, horizon=self._horizon, cuts=cuts)
        feeds, held = dict(self.ledger.feeds), dict(self._held.feeds)
        for feed, counted in remote.totals(self._horizon).items():
            feeds[feed] = _raised(self.ledger.totals(feed), counted, self._held.totals(feed))
            held[feed] = _raised(self._held.totals(feed), counted, self._held.totals(feed))
        self.ledger, self._held = replace(self.ledger, feeds=feeds), Ledger(feeds=held)
        self._remote, self._next_horizon = remote, wanted
        self._keep()

    def _keep(self) -> None:
        document: Json = {"version": _VERSION, "horizon": self._horizon, **self.vocabulary.to_json()}
        document = json.loads(json.dumps({**document, "ledger": self.ledger.to_json(), "held": self._held.to_json()}))
        if document != self.state(_KEY):
            self.save_state(_KEY, document)

    def span(self) -> tuple[int, int] | None:
        return self.remote.span()

    def newest_by(self, now: int) -> int | None:
        times = self.remote.outline["latest"]
        return int(times[times <= now].max()) if (times <= now).any() else None

    def period(self, start: int | None, end: int | None, *, exact: bool = False) -> Period:
        return _RemotePeriod(self, *_span(start, end), exact)

    def window(self, name: str) -> _RemotePeriod:  # type: ignore[override]
        return _RemotePeriod(self)

    def time_quantile(self, start: int | None, end: int | None, share: float) -> int | None:
        span, found = _span(start, end), None
        cells = self.remote.timed_cells((), *span)
        rank = max(share * cells.rows.sum(), 1)
        for _ in range(3):
            if not len(cells):
                break
            span = int(cells["time"].min()), int(cells["latest"].max()) + 1
            bucket = (span[1] - span[0]) // _QUANTILE_BUCKETS + 1
            cells = self.remote.timed_cells((), *span, bucket)
            if not len(cells):
                break
            buckets, which = np.unique(cells["time"] // bucket, return_inverse=True)
            running = np.cumsum(np.bincount(which, cells.rows))
            chosen = min(int(np.searchsorted(running, rank)), len(buckets) - 1)
            rank, cells = rank - (running[chosen - 1] if chosen else 0), cells.take(which == chosen)
            found = int(cells["time"].min())
        return found

    def buckets(self, names: Sequence[str], bucket: int, start: int | None = None, end: int | None = None) -> Cells:
        names, span = [name for name in names if name != "time"], _span(start, end)
        step = self.remote.step(*span) if "score" in names else 0.0
        cells = self.remote.timed_cells(names, *span, bucket, step)
        floored = replace(cells, columns={**cells.columns, "time": cells["time"] // bucket * bucket})
        return floored.merged(["time", *names])

    def arrivals(self, names: Sequence[str], bucket: int, mark: int) -> Arrivals:
        """The new rows come without their labels, or a label for an old row would blur which rows are new."""
        has_label = self.columns.label is not None
        cells = self.buckets([*names, "joined", *["labelled"] * has_label], bucket)
        if set(map(group_column, self.columns.joined_attributes)).intersection(names):
            cells = cells.take(cells["joined"] == 1)
        labelled = cells.take(cells["labelled"] == 1 if has_label else np.zeros(len(cells), np.bool_))
        if "label" in names:
            cells = replace(cells, columns={**cells.columns, "label": np.full_like(cells["label"], UNKNOWN)})
        start = BEGINNING if self._horizon is None else -(-self._horizon // bucket) * bucket
        self._keep()  # A picture holds codes, so their names must be saved before it.
        parts = (part.take(part["time"] >= start).merged(["time", *names]) for part in (cells, labelled))
        return self._pictures.arrivals(json.dumps([bucket, *names]), mark, start, *parts)

    def forget(self, key: str, hashes: Arrays) -> None:
        return None

    def rest(self) -> None:
        if self._remote:
            self._remote.rest()

    def apply_retention(self, now: int) -> None:
        remove_superseded(self.database.path.parent, SUPERSEDED_SECONDS)
        self._pictures.tidy()
        horizon, span = self._next_horizon, self.span()
        if horizon is not None and horizon != self._horizon:
            if self.ledger.deleted_before is not None or (span and span[0] < horizon):
                self.ledger = replace(self.ledger, deleted_before=horizon)
            self._horizon, self._held = horizon, Ledger(feeds=self.remote.totals(horizon))
            self._keep()


def _raised(totals: FeedTotals, counted: FeedTotals, held: FeedTotals) -> FeedTotals:
    """`totals`, and whatever is counted beyond what was held."""
    before = {reason: entry.count for reason, entry in held.set_aside.entries.items()}
    more = [replace(each, count=each.count - before.get(each.reason, 0)) for each in counted.set_aside.entries.values()]
    return FeedTotals(
        totals.read + max(counted.read - held.read, 0),
        totals.repeated + max(counted.repeated - held.repeated, 0),
        set_aside=totals.set_aside.plus(entry for entry in more if entry.count > 0),
    )
