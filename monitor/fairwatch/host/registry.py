"""Finds the installed plugins. One that is broken is reported, and the others still load."""

import difflib
import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import cast

import pluggy

from fairwatch.host.guard import Guard, PluginError
from fairwatch.plugin import InputError, Metric, Options, Plugin, Repair, Source, hooks

IMPORT_TIMEOUT_SECONDS = 30

KINDS: dict[str, type[Plugin]] = {"source": Source, "metric": Metric, "repair": Repair}

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
# These endings mean something else to Prometheus, or belong to the bounds of another metric.
_RESERVED_ENDINGS = ("_lower", "_upper", "_total", "_count", "_sum", "_bucket", "_info", "_created", "_rows")


@dataclass(frozen=True)
class Installed:
    kind: str
    plugin: type[Plugin]
    package: str


@dataclass
class Registry:
    installed: dict[tuple[str, str], Installed] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each broken entry point did not load."""

    @classmethod
    def discover(cls, *, only: str | None = None, timeout: float = IMPORT_TIMEOUT_SECONDS) -> "Registry":
        """Load every entry point or, where one is named `only`, just that."""
        found = list(entry_points(group=hooks.PROJECT))
        registry = cls()
        # Built-ins first, so that no package can take over their names.
        for entry in sorted([entry for entry in found if entry.name == only] or found, key=_load_order):
            try:
                offered = Guard(entry.name, timeout).call(partial(_load, entry))
                registry._add(offered, f"{entry.dist.name} {entry.dist.version}" if entry.dist else "")
            except (PluginError, InputError) as error:
                registry.failures[entry.name] = str(error)
        return registry

    def register(self, module: object) -> None:
        """Add the plugins of an object with hooks, which no entry point names."""
        self._add(_offered_by(module), "")

    def _add(self, offered: Iterable[tuple[str, type[Plugin]]], package: str) -> None:
        for kind, plugin in offered:
            if taken := self.installed.get((kind, plugin.name)):
                raise PluginError(plugin.name, f"of {package} is ignored: {taken.package} has a {kind} of that name")
            self.installed[kind, plugin.name] = Installed(kind, plugin, package)

    def _get(self, kind: str, name: str) -> type[Plugin]:
        if found := self.installed.get((kind, name.lower())):
            return found.plugin
        if name in self.failures:
            raise InputError(f"the {kind} {name!r} did not load: {self.failures[name]}")
        names = sorted(known for of_kind, known in self.installed if of_kind == kind)
        nearest = "".join(f"; did you mean {match!r}?" for match in difflib.get_close_matches(name, names, 1))
        raise InputError(f"there is no {kind} {name!r}{nearest} (installed: {', '.join(names)})")

    def source(self, name: str) -> type[Source]:
        return cast(type[Source], self._get("source", name))

    def metric(self, name: str) -> type[Metric]:
        return cast(type[Metric], self._get("metric", name))

    def repair(self, name: str) -> type[Repair]:
        return cast(type[Repair], self._get("repair", name))

    @property
    def metrics(self) -> list[type[Metric]]:
        return [self.metric(name) for kind, name in self.installed if kind == "metric"]


def _load_order(entry: EntryPoint) -> tuple[bool, str]:
    return entry.dist is None or entry.dist.name != hooks.PROJECT, entry.name


def _load(entry: EntryPoint) -> list[tuple[str, type[Plugin]]]:
    return _offered_by(entry.load())


def _offered_by(module: object) -> list[tuple[str, type[Plugin]]]:
    # A manager for each module: pluggy ends a hook call at the first exception, whoever raised it.
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    offered = [
        (kind, plugin)
        for kind in KINDS
        for result in getattr(manager.hook, f"fairwatch_{kind}s")()
        for plugin in result
    ]
    if not offered:
        raise TypeError("it offers no plugin; mark a fairwatch_metrics, _sources or _repairs function with @hookimpl")
    for kind, plugin in offered:
        check_declaration(plugin, KINDS[kind])
    return offered


def check_declaration(plugin: object, base: type[Plugin]) -> None:
    """Raise TypeError unless `plugin` is a complete, well-named subclass of `base`."""
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise TypeError(f"{plugin!r} is not a subclass of {base.__name__}")
    if inspect.isabstract(plugin):
        raise TypeError(f"{plugin.__name__} lacks {', '.join(sorted(vars(plugin)['__abstractmethods__']))}")
    name = getattr(plugin, "name", None)
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise TypeError(f"{plugin.__name__} needs a `name` in snake_case")
    if base is Metric and name.endswith(_RESERVED_ENDINGS):
        raise TypeError(f"a metric's name cannot end in any of {', '.join(_RESERVED_ENDINGS)}")
    if not isinstance(getattr(plugin, "summary", None), str):
        raise TypeError(f"{plugin.__name__} needs a one-line `summary`")
    if not (isinstance(plugin.options_type, type) and issubclass(plugin.options_type, Options)):
        raise TypeError(f"the `options_type` of {plugin.__name__} must be a subclass of Options")
