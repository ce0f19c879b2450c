"""Checks a plugin's class before anything is made from it."""

import inspect
import re

from fairwatch.plugin.base import Options, Plugin
from fairwatch.plugin.metric import Metric
from fairwatch.plugin.repair import Repair, Rule

SNAKE_CASE = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")

# The host's stages are reported under the same `plugin` label.
_STAGES = ("alerts", "repairs", "history", "retention")
# These endings mean something else to Prometheus, or belong to the bounds of another metric.
_RESERVED_ENDINGS = ("_lower", "_upper", "_total", "_count", "_sum", "_bucket", "_info", "_created", "_rows")
# A metric is exported as fairwatch_<name>. Whole families are kept, so that a new series of the host breaks no plugin.
_HOST_SERIES = re.compile(
    r"(alert|build|config|cycles?|history|limit|plugin|push|repair|rows|series|source|state|verdict|window)(_.*)?"
    r"|beyond_limit|reference|(label|demographics)_coverage_ratio|.*_timestamp_seconds"
)


def check_declaration(plugin: object, base: type[Plugin]) -> None:
    """Raise TypeError unless `plugin` is a complete, well-named subclass of `base`."""
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise TypeError(f"{plugin!r} is not a subclass of {base.__name__}")
    if inspect.isabstract(plugin):
        raise TypeError(f"{plugin.__name__} lacks {', '.join(sorted(vars(plugin)['__abstractmethods__']))}")
    name = getattr(plugin, "name", None)
    if not isinstance(name, str) or not SNAKE_CASE.fullmatch(name):
        raise TypeError(f"{plugin.__name__} needs a `name` in snake_case")
    if base is Metric and name.endswith(_RESERVED_ENDINGS):
        raise TypeError(f"a metric's name cannot end in any of {', '.join(_RESERVED_ENDINGS)}")
    if name in _STAGES or (base is Metric and _HOST_SERIES.fullmatch(name)):
        raise TypeError(f"the name {name!r} is kept for fairwatch's own series")
    summary = getattr(plugin, "summary", None)
    if not (isinstance(summary, str) and summary.strip() and summary.isprintable()):
        raise TypeError(f"{plugin.__name__} needs a one-line `summary`")
    _require_subclass(plugin, "options_type", Options)
    if base is Repair:
        _require_subclass(plugin, "rule_type", Rule)


def _require_subclass(plugin: type, attribute: str, base: type) -> None:
    value = getattr(plugin, attribute, None)
    if not (isinstance(value, type) and issubclass(value, base)):
        raise TypeError(f"the `{attribute}` of {plugin.__name__} must be a subclass of {base.__name__}")
