"""The arguments of an audit, on the command line or in Python, as a monitor's column settings."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from fairwatch.config.columns import Columns
from fairwatch.host.options import validated
from fairwatch.plugin import InputError

Model = TypeVar("Model", bound=Columns)

_PASSED_ON = ("task", "adverse", "weight", "given", "features", "query", "rank", "min_rows", "metrics", "segments")


def columns_for(arguments: Mapping[str, Any], model: type[Model], **more: Any) -> Model:
    """`arguments` are those of `fairwatch.audit`. One that is None was not given."""
    given = {name: value for name, value in arguments.items() if value is not None}
    settings = {name: given[name] for name in _PASSED_ON if name in given}
    settings["protected"] = protected = _protected(given.get("protected", ()))
    pairs = given.get("intersect", ())
    intersections = [_listed(parts) for parts in ([pairs] if isinstance(pairs, str) else pairs)]
    if intersections and all(len(parts) == 1 for parts in intersections):
        intersections = [[parts[0] for parts in intersections]]
    settings["intersections"] = [[_entry(protected, part, add=True) for part in parts] for parts in intersections]
    for key in ("bands", "reference", "probabilities"):
        for name, value in _by_attribute(given.get(key, {}), key).items():
            protected[_entry(protected, name, add=key == "probabilities", setting=key)][key] = value
    if not protected:
        raise InputError("name at least one protected column, with --protected")
    if "score" in given:
        score = given["score"]
        settings["score"] = dict(score) if isinstance(score, Mapping) else {"column": score}
        threshold = given.get("threshold")
        if settings["score"].setdefault("threshold", threshold) != threshold and threshold is not None:
            raise InputError("`score` has a threshold of its own, and `threshold` differs from it; give only one")
        if "score_range" in given:
            settings["score"]["range"] = _listed(given["score_range"])
    elif "threshold" in given or "score_range" in given:
        raise InputError("a threshold and a range belong to a score: name its column with --score")
    settings |= {role: _outcome(given[role]) for role in ("decision", "label") if role in given}
    if "counterfactual" in given:
        settings["counterfactual"] = given["counterfactual"]
    return validated(model, settings | more)


def _listed(value: Any) -> list[Any]:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else list(value)


def _protected(value: Any) -> dict[str, dict[str, Any]]:
    if isinstance(value, Mapping):
        return {name: dict(settings or {}) for name, settings in value.items()}
    names: list[Any] = [value] if isinstance(value, str | int) else list(value)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the attribute {repeated[0]!r} is listed twice")
    return {name: {} for name in names}


def _entry(protected: dict[str, dict[str, Any]], name: str, *, add: bool, setting: str = "") -> str:
    for known in protected:
        if str(known).strip().casefold() == str(name).strip().casefold():
            return known
    if not add:
        raise InputError(f"--{setting} names {name!r}, which is not a protected column: add --protected {name}")
    protected[name] = {}
    return name


def _by_attribute(value: Mapping[str, Any] | Sequence[str], setting: str) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    found: dict[str, Any] = {}
    for entry in [value] if isinstance(value, str) else value:
        name, equals, text = entry.partition("=")
        if not equals or name in found:
            example = "age=25,45" if setting == "bands" else "sex=Male"
            raise InputError(f"give --{setting} once for each column, as COLUMN=VALUE, such as {example}")
        found[name] = _listed(text) if setting == "bands" else text
    return found


def _outcome(value: Any) -> Any:
    if isinstance(value, tuple | list) and len(value) == 2:
        return {"column": value[0], "positive": value[1]}
    if isinstance(value, str) and "=" in value:
        column, _, positive = value.partition("=")
        return {"column": column, "positive": _listed(positive)}
    return value
