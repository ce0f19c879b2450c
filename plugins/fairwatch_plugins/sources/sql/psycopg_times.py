"""PostgreSQL has times that Python has not, such as `infinity`. One of them must not fail a whole page."""

from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader


class _TimeOrText(Loader):
    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual: Any = psycopg.adapters.get_loader(oid, self.format)
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> Any:
        try:
            return self._load(data)
        except psycopg.DataError:
            return bytes(data).decode()


def tolerate_odd_times(connection: psycopg.Connection[Any], _record: object) -> None:
    for kind in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(kind, _TimeOrText)
