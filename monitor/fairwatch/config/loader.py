"""Reads the configuration file, and reports each mistake with its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fairwatch.config.daemon import Config
from fairwatch.config.secrets import Secrets
from fairwatch.host.options import Place, SettingsError, describe, under, validated
from fairwatch.plugin import InputError, Json

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000
MAX_DEPTH = 32
_MISTAKES_SHOWN = 10


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    path: Path
    written: Json
    """The settings before `${...}` was filled in."""
    lines: dict[Place, int]
    secrets: Secrets

    @property
    def base(self) -> Path:
        """Where relative paths start."""
        return self.path.absolute().parent

    @property
    def state_folder(self) -> Path:
        return self.base / self.config.state.expanduser()

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give the file and line of each mistake that is raised in the block."""
        with _locating(self.path, self.lines, self.secrets):
            yield


def load_config(path: Path | str, *, secrets: bool = True) -> LoadedConfig:
    """With `secrets` false, a `${...}` that has no value here is left as it is written."""
    path, hidden = Path(path), Secrets()
    document = _Document()
    with _locating(path, document.lines, hidden):
        written = document.value(_compose(path), ())
        if not isinstance(written, dict):
            raise InputError(f"{path} holds no settings; `fairwatch init FILE` writes a first configuration")
        # Keys that begin with x- only hold anchors, as in a compose file.
        written = {key: value for key, value in written.items() if not key.startswith("x-")}
        config = validated(Config, _expanded(written, hidden, path.absolute().parent, secrets))
    hidden.learn(config)
    return LoadedConfig(config, path, written, document.lines, hidden)


@contextmanager
def _locating(path: Path, lines: dict[Place, int], secrets: Secrets) -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        messages = [
            f"{path}, line {_line_of(place, lines)}: {describe(place, message)}"
            for place, message in error.mistakes[:_MISTAKES_SHOWN]
        ]
        raise InputError(secrets.scrub("\n".join(messages))) from None


def _line_of(place: Place, lines: dict[Place, int]) -> int:
    return next((lines[place[:depth]] for depth in range(len(place), 0, -1) if place[:depth] in lines), 1)


def _compose(path: Path) -> yaml.Node | None:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of 4 MB for a configuration")
        node: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: this is not valid YAML: {error.problem}{_hint(error, text)}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not plain text in UTF-8; save it in that encoding") from None
    except RecursionError:
        raise InputError(f"{path} nests deeper than the limit of {MAX_DEPTH} levels") from None
    return node


def _hint(error: yaml.MarkedYAMLError, text: bytes) -> str:
    problem = str(error.problem)
    before, odd_space, _ = text.partition("\u00a0".encode())
    if odd_space:
        return f"; line {len((before + b'.').splitlines())} has a no-break space, which must be a plain one"
    if "'`'" in problem:
        return "; remove the ``` lines around it"
    if "'\\t'" in problem:
        return "; indent with spaces, not tabs"
    if "alias" in f"{problem} {error.context}" or any(mark in problem for mark in ("'{'", "'@'", "'%'", "'['")):
        return '; put quotes around a value that holds *, @, % or brackets, as in "${NAME}" or "*/5 * * * *"'
    return ""


class _Document:
    """Scalars stay text until a setting says what they are: to YAML, the group `NO` is false and `010` is 8."""

    def __init__(self) -> None:
        self.lines: dict[Place, int] = {}
        self._values = 0

    def value(self, node: yaml.Node | None, place: Place) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(place) > MAX_DEPTH:
            raise SettingsError([(place[:3], f"the limits are {MAX_VALUES:,} values and {MAX_DEPTH} levels")])
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*place, at): item.start_mark.line + 1 for at, item in enumerate(node.value)})
            return [self.value(item, (*place, at)) for at, item in enumerate(node.value)]
        return None if node is None or node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise SettingsError([(place, "a key must be a name; put quotes around a value that holds braces")])
            if key.tag.endswith(":merge"):
                shared = self.value(value, (*place, "<<"))
                for part in shared if isinstance(shared, list) else [shared]:
                    if not isinstance(part, dict):
                        raise SettingsError([(place, "`<<` takes keys with values")])
                    merged = {**part, **merged}
                continue
            self.lines[*place, key.value] = key.start_mark.line + 1
            if key.value in own:
                raise SettingsError([((*place, key.value), "this key is written twice")])
            own[key.value] = self.value(value, (*place, key.value))
        return {**merged, **own}


def _expanded(value: Any, secrets: Secrets, base: Path, required: bool) -> Any:
    if isinstance(value, str):
        return secrets.expand(value, base, required=required)
    if not isinstance(value, dict | list):
        return value
    entries = {}
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        with under(step):
            entries[step] = _expanded(item, secrets, base, required)
    return entries if isinstance(value, dict) else list(entries.values())
