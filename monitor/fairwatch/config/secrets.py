"""Values that come from the environment or from files, and keeping them out of every message."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import BaseModel, SecretStr

from fairwatch.plugin import InputError

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{(file:[^}]+|\w+)\}")
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*:)([^\s/]+)(?=@)")
# A shorter value would blot out parts of ordinary words and figures.
_SHORTEST_SECRET = 4


class Secrets:
    def __init__(self) -> None:
        self._stand_ins: dict[str, str] = {}

    def expand(self, text: str, base: Path, *, required: bool) -> str:
        """Fill in `${NAME}` and `${file:PATH}`. Unless `required`, one that has no value stays as it is."""

        def value_of(match: re.Match[str]) -> str:
            if match[1] is None:
                return "${"
            try:
                value = _look_up(match[1], base)
            except InputError:
                if required:
                    raise
                return match[0]
            self._add(value, match[0])
            return value

        return _PLACEHOLDER.sub(value_of, text)

    def learn(self, settings: BaseModel) -> None:
        """Hide the SecretStr values among these settings too, however they were written."""
        for value in _secret_values(settings):
            self._add(value, "***")

    def _add(self, value: str, stand_in: str) -> None:
        passwords = [match[2] for match in _URL_PASSWORD.finditer(value)]
        hidden = {spelt: "***" for word in passwords for spelt in (word, unquote(word), quote(word, safe=""))}
        # Replaced whole, since other threads scrub meanwhile.
        self._stand_ins = {**hidden, value: stand_in, **self._stand_ins}

    def scrub(self, text: str) -> str:
        stand_ins = self._stand_ins
        for secret in sorted(stand_ins, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, stand_ins[secret])
        return _URL_PASSWORD.sub(r"\1***", text)


def _look_up(name: str, base: Path) -> str:
    if name.startswith("file:"):
        path = base / Path(name.removeprefix("file:").strip()).expanduser()
        try:
            return path.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from None
    if name not in os.environ:
        raise InputError(f"the environment variable {name} is not set")
    return os.environ[name]


def _secret_values(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        yield from _secret_values(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_values(item)
