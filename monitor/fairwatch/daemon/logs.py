"""Structured logs on standard error, as logfmt or JSON, with secrets taken out."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from fairwatch.config.loader import LoadedConfig

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_NEEDS_NO_QUOTES = re.compile(r"[\w.:/@+-]+", re.ASCII)


class Formatter(logging.Formatter):
    def __init__(self, loaded: LoadedConfig) -> None:
        super().__init__()
        self.secrets = [loaded.secrets]
        """Those of each configuration that has been loaded, since an unchanged monitor outlives a reload."""
        self._as_json = loaded.config.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            fields["trace"] = self.formatException(record.exc_info)
        shown = {
            name: value if isinstance(value, int | float) else self._scrub(value) for name, value in fields.items()
        }
        if self._as_json:
            return json.dumps(shown)
        return " ".join(
            f"{name}={value if _NEEDS_NO_QUOTES.fullmatch(str(value)) else json.dumps(value)}"
            for name, value in shown.items()
        )

    def _scrub(self, value: object) -> str:
        text = str(value)
        for secrets in self.secrets:
            text = secrets.scrub(text)
        return text


@contextmanager
def logging_to_stderr(loaded: LoadedConfig, level: int) -> Iterator[Formatter]:
    """Other libraries log only their warnings."""
    handler, formatter, ours = logging.StreamHandler(sys.stderr), Formatter(loaded), logging.getLogger("fairwatch")
    handler.setFormatter(formatter)
    logging.root.addHandler(handler)
    ours.setLevel(level)
    try:
        yield formatter
    finally:
        logging.root.removeHandler(handler)
        ours.setLevel(logging.NOTSET)
