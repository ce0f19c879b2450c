"""A monitor's rows as one SQL query: each id once, with labels and demographics joined as the store joins them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fairwatch.config.columns import LabelColumn
from fairwatch.config.monitor import Monitor
from fairwatch.ingest.coding import empty_keys
from fairwatch.ingest.numbers import unknown_numbers
from fairwatch.ingest.recorder import Feed
from fairwatch.ingest.wall_clock import DAY, EARLIEST, LATEST
from fairwatch.plugin import Dialect, InputError, Relation, SqlColumn
from fairwatch.plugin.columns import match_columns
from fairwatch.pushdown.expressions import Expressions, first_true


class Place(NamedTuple):
    """A configured column."""

    feed: Feed
    name: str


def label_place(label: LabelColumn) -> Place:
    return Place("labels" if label.source else "predictions", label.column)


def attribute_place(monitor: Monitor, attribute: str) -> Place:
    return Place("demographics" if attribute in monitor.joined_attributes else "predictions", attribute)


def _places(monitor: Monitor) -> list[Place]:
    settings = [monitor.decision, monitor.score, monitor.weight, monitor.counterfactual, monitor.rank]
    names = [*(each.column for each in settings if each), *monitor.given, *monitor.segments]
    places = [
        *(Place("predictions", name) for name in names),
        *(attribute_place(monitor, n) for n in monitor.protected),
    ]
    return list(dict.fromkeys([*places, *([label_place(monitor.label)] if monitor.label else [])]))


def _select(columns: Mapping[str, str], origin: str, where: Sequence[str] = ()) -> str:
    listed = ", ".join(f"{value} AS {alias}" for alias, value in columns.items())
    return f"SELECT {listed} FROM {origin}" + (f" WHERE {' AND '.join(where)}" if where else "")


def _last_unless(condition: str) -> str:
    return f"{first_true([condition])} DESC"


def _window(order: Sequence[str]) -> str:
    return f"OVER (PARTITION BY id ORDER BY {', '.join(order)})"


class Rows:
    """Besides `aliases`, the query has these columns.

    `t` and `label_t` are the times of the prediction and its label. `copies` counts the rows that share its id.
    `joined` is 1 where its person was found, and `torn` where two records differ and nothing says which stands.
    """

    def __init__(self, monitor: Monitor, relations: Mapping[Feed, Relation], dialect: Dialect) -> None:
        self.monitor = monitor
        self.relations = relations
        self.sql = Expressions(dialect)
        self.aliases = {place: f"c{at}" for at, place in enumerate(_places(monitor))}

    def column(self, feed: Feed, name: str) -> SqlColumn:
        relation = self.relations[feed]
        try:
            return relation.columns[match_columns([name], list(relation.columns))[name]]
        except InputError as error:
            raise InputError(f"in {relation.title}, {error}") from None

    def _values(self, feed: Feed) -> dict[str, str]:
        own = {alias: place for place, alias in self.aliases.items() if place.feed == feed}
        return {alias: self.sql.value(self.column(*place)) for alias, place in own.items()}

    def _cursor(self, feed: Feed) -> dict[str, str]:
        name = self.relations[feed].cursor
        return {"written": self.column(feed, name).sql} if name else {}

    def _keys(self, own: str, feed: Feed, theirs: str) -> tuple[str, str]:
        left, right = self.column("predictions", own), self.column(feed, theirs)
        as_text = not (left.kind == right.kind == "integer")
        return self.sql.id(left, as_text=as_text), self.sql.id(right, as_text=as_text)

    def _is_label(self, label: LabelColumn) -> str:
        alias = self.aliases[label_place(label)]
        if self.monitor.task == "classification":
            return self.sql.is_filled(alias, empty_keys(label))
        codes = unknown_numbers(label.unknown).tolist()
        others = (f"NOT ({self.sql.within(alias, code, code)})" for code in codes)
        return f"({' AND '.join([self.sql.within(alias), *others])})"

    def between(self, horizon: int | None, start: int, end: int) -> str:
        """At least the rows of this span. Repeats are looked for from a day before `horizon` on."""
        monitor, label, people = self.monitor, self.monitor.label, self.monitor.demographics
        keys = {"id": self.sql.id(self.column("predictions", monitor.id.column), as_text=False)} if monitor.id else {}
        columns = {"t": "p.t", "copies": "p.copies", "label_t": "CAST(NULL AS BIGINT)", "joined": "1"}
        tables = {"predictions": "p", "labels": "l", "demographics": "d"}
        columns |= {alias: f"{tables[place.feed]}.{alias}" for place, alias in self.aliases.items()}
        joins, torn = "", ["p.torn"]
        if label and label.source and monitor.id:
            keys["id"], theirs = self._keys(monitor.id.column, "labels", (label.id or monitor.id).column)
            joins += f" LEFT JOIN ({self._labels(label, theirs)}) l ON l.id = p.id"
            columns |= {"label_t": "l.label_t"} if label.time else {}
            torn.append("COALESCE(l.torn, 0)")
        if people:
            keys["person"], theirs = self._keys(people.key.column, "demographics", (people.id or people.key).column)
            joins += f" LEFT JOIN ({self._last_of_each('demographics', theirs, {}, [])}) d ON d.id = p.person"
            columns["joined"] = "CASE WHEN d.id IS NULL THEN 0 ELSE 1 END"
            torn.append("COALESCE(d.torn, 0)")
        predictions = self._predictions(keys, horizon, start, end)
        return _select({**columns, "torn": " + ".join(torn)}, f"({predictions}) p{joins}")

    def _predictions(self, keys: Mapping[str, str], horizon: int | None, start: int, end: int) -> str:
        monitor, relation = self.monitor, self.relations["predictions"]
        if monitor.time is None:
            raise InputError("push-down needs a `time` column, since the rows keep no record of when they arrived")
        time, values = self.column("predictions", monitor.time.column), self._values("predictions")
        columns = {"t": self.sql.micros(time, monitor.time), **keys, **values}
        repeats = "id" in keys and not relation.unique
        if repeats:
            start, end = EARLIEST if horizon is None else horizon - DAY, LATEST
        where = []
        if start > EARLIEST or end < LATEST:
            where = [f"({self.sql.about(time, monitor.time, start, end)} OR {time.sql} IS NULL)"]
        if not repeats:
            return _select({**columns, "copies": "1", "torn": "0"}, f"{relation.sql} r", where)
        cursor = self._cursor("predictions")
        rows = _select({**columns, **cursor}, f"{relation.sql} r", where)
        return self._first_of_each(rows, list(columns), [*cursor, "t"])

    def _first_of_each(self, rows: str, aliases: Sequence[str], order: Sequence[str]) -> str:
        """Of rows with one id the first usable one stands, but a repeat may bring or correct the label."""
        usable, label = _last_unless(self._is_usable()), self.monitor.label
        first, values = _window([usable, *order]), list(self._values("predictions"))
        columns, torn = {alias: alias for alias in aliases}, []
        columns["copies"] = "CASE WHEN id IS NULL THEN 1 ELSE COUNT(*) OVER (PARTITION BY id) END"
        columns["place"] = f"ROW_NUMBER() {first}"
        if label and not label.source:
            alias = self.aliases[label_place(label)]
            values.remove(alias)
            latest = [usable, _last_unless(self._is_label(label)), *(f"{each} DESC NULLS LAST" for each in order)]
            said = f"CASE WHEN {self._is_label(label)} THEN {self.sql.folded(alias)} END"
            one, other = (_window([*latest, f"{said} {way}"]) for way in ("ASC", "DESC"))
            columns[alias] = f"CASE WHEN id IS NULL THEN {alias} ELSE FIRST_VALUE({alias}) {one} END"
            torn.append(f"FIRST_VALUE({said}) {one} <> FIRST_VALUE({said}) {other}")
        differs = " OR ".join([*torn, *self._ties_differ(values, first)])
        columns["torn"] = f"CASE WHEN id IS NOT NULL AND {self._is_usable()} AND ({differs}) THEN 1 ELSE 0 END"
        return f"SELECT * FROM ({_select(columns, f'({rows}) a')}) b WHERE place = 1 OR id IS NULL"

    def _ties_differ(self, values: Iterable[str], window: str) -> list[str]:
        """A window's frame ends with the row's equals, so for the first row it holds just those that tie with it."""
        texts = [f"COALESCE({self.sql.folded(alias)}, '')" for alias in values]
        return [f"MIN({text}) {window} <> MAX({text}) {window}" for text in texts]

    def _is_usable(self) -> str:
        monitor, tests = self.monitor, ["t IS NOT NULL"]

        def alias(name: str) -> str:
            return self.aliases[Place("predictions", name)]

        if monitor.decision:
            tests.append(self.sql.is_filled(alias(monitor.decision.column), empty_keys(monitor.decision)))
        if monitor.score:
            tests.append(self.sql.within(alias(monitor.score.column), *(monitor.score.range or ())))
        if monitor.weight:
            tests.append(self.sql.within(alias(monitor.weight.column), 0))
        return " AND ".join(tests)

    def _labels(self, label: LabelColumn, key: str) -> str:
        timed = {"label_t": self.sql.micros(self.column("labels", label.time.column), label.time)} if label.time else {}
        return self._last_of_each("labels", key, timed, [self._is_label(label)])

    def _last_of_each(self, feed: Feed, key: str, timed: Mapping[str, str], tests: Sequence[str]) -> str:
        relation, values, order = self.relations[feed], self._values(feed), {**timed, **self._cursor(feed)}
        rows = f"({_select({'id': key, **values, **order}, f'{relation.sql} r')}) a"
        columns, where = {alias: alias for alias in ("id", *values, *timed)}, ["id IS NOT NULL", *tests]
        if relation.unique:
            return _select({**columns, "torn": "0"}, rows, where)
        latest = _window([f"{alias} DESC NULLS LAST" for alias in order or ["id"]])
        columns["torn"] = f"CASE WHEN {' OR '.join(self._ties_differ(values, latest))} THEN 1 ELSE 0 END"
        columns["place"] = f"ROW_NUMBER() {latest}"
        return f"SELECT * FROM ({_select(columns, rows, where)}) b WHERE place = 1"
