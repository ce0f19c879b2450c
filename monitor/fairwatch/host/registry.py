"""Finds the installed plugins. One that is broken is reported, and the others still load."""

import difflib
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import cast

import pluggy

from fairwatch.host.guard import Guard, PluginError
from fairwatch.plugin import InputError, Metric, Plugin, Repair, Source, hooks
from fairwatch.plugin._declaration import check_declaration

IMPORT_TIMEOUT_SECONDS = 30

KINDS: dict[str, type[Plugin]] = {"source": Source, "metric": Metric, "repair": Repair}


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
    _broken_built_ins: set[str] = field(default_factory=set)

    @classmethod
    def discover(cls, *, only: str | None = None, timeout: float = IMPORT_TIMEOUT_SECONDS) -> "Registry":
        """Load every entry point or, where one is named `only`, just that."""
        found = sorted(entry_points(group=hooks.PROJECT), key=lambda entry: (not _is_built_in(entry), entry.name))
        registry = cls()
        for entry in [entry for entry in found if entry.name == only]:
            registry._load(entry, timeout)
        # An entry point need not be named after its plugin, so the one that was asked for may be in another.
        if not registry.failures and not any(name == only for _, name in registry.installed):
            for entry in [entry for entry in found if entry.name != only]:
                registry._load(entry, timeout)
        return registry

    def register(self, module: object) -> None:
        """Add the plugins of an object with hooks, which no entry point names."""
        for kind, plugin in _offered_by(module):
            self._add(kind, plugin, "")

    def _load(self, entry: EntryPoint, timeout: float) -> None:
        package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module
        offered, problems = [], []
        try:
            offered = Guard(entry.name, timeout).call(lambda: _offered_by(entry.load()))
        except PluginError as error:
            problems.append(f"{package} {error.problem}")
        except InputError as error:
            problems.append(f"{package}: {error}")
        if problems and _is_built_in(entry):
            self._broken_built_ins.add(entry.name)
        for kind, plugin in offered:
            try:
                self._add(kind, plugin, package)
            except PluginError as error:
                problems.append(f"the {kind} {plugin.name} of {package} {error.problem}")
        if problems:
            self.failures[entry.name] = "; ".join(filter(None, [self.failures.get(entry.name), *problems]))

    def _add(self, kind: str, plugin: type[Plugin], package: str) -> None:
        # Built-ins load first, and keep their names even when broken: another's figures must not pass for theirs.
        if plugin.name in self._broken_built_ins:
            raise PluginError(plugin.name, "is ignored: a built-in plugin has that name")
        holder = self.installed.setdefault((kind, plugin.name), Installed(kind, plugin, package))
        if holder.plugin is not plugin:
            raise PluginError(plugin.name, f"is ignored: {holder.package or 'another'} has a {kind} of that name")

    def _get(self, kind: str, name: str) -> type[Plugin]:
        if found := self.installed.get((kind, name.lower())):
            return found.plugin
        if name.lower() in self.failures:
            raise InputError(f"the {kind} {name!r} did not load: {self.failures[name.lower()]}")
        names = sorted(known for of_kind, known in self.installed if of_kind == kind)
        nearest = "".join(f"; did you mean {match!r}?" for match in difflib.get_close_matches(name, names, 1))
        broken = f"; did not load: {', '.join(self.failures)}, see `fairwatch plugins`" if self.failures else ""
        raise InputError(f"there is no {kind} {name!r}{nearest} (installed: {', '.join(names)}{broken})")

    def source(self, name: str) -> type[Source]:
        return cast(type[Source], self._get("source", name))

    def metric(self, name: str) -> type[Metric]:
        return cast(type[Metric], self._get("metric", name))

    def repair(self, name: str) -> type[Repair]:
        return cast(type[Repair], self._get("repair", name))

    @property
    def metrics(self) -> list[type[Metric]]:
        return [self.metric(name) for kind, name in self.installed if kind == "metric"]


def _is_built_in(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == hooks.PROJECT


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
