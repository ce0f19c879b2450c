"""The HTTP routes, as a WSGI application."""

import gzip
import logging
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from pydantic import SecretStr

from fairwatch.daemon.board import Board
from fairwatch.daemon.intake import Intake
from fairwatch.export import exposition
from fairwatch.export.documents import daemon_document, json_text
from fairwatch.plugin import presents_token

log = logging.getLogger(__name__)

PUSH_PREFIX = "/api/v1/push/"

_TEXT = "text/plain; charset=utf-8"
_WORTH_COMPRESSING_BYTES = 4096


class Answer(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = _TEXT
    headers: Sequence[tuple[str, str]] = ()


_UNAUTHORIZED = Answer(
    HTTPStatus.UNAUTHORIZED,
    b"Send the daemon's token as `Authorization: Bearer TOKEN`, or as the password in a browser.\n",
    headers=[("WWW-Authenticate", 'Basic realm="fairwatch"'), ("WWW-Authenticate", 'Bearer realm="fairwatch"')],
)


class Routes:
    def __init__(self, board: Board, pages: WSGIApplication) -> None:
        self._board = board
        self._pages = pages

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            answer = self._route(environ)
        except Exception:
            log.exception("a request failed", extra={"path": environ.get("PATH_INFO")})
            answer = Answer(HTTPStatus.INTERNAL_SERVER_ERROR, b"fairwatch failed to answer; its log says why.\n")
        if not isinstance(answer, Answer):
            return answer(environ, start_response)
        body, headers = answer.body, [("Content-Type", answer.content_type), *answer.headers]
        if len(body) > _WORTH_COMPRESSING_BYTES and "gzip" in environ.get("HTTP_ACCEPT_ENCODING", ""):
            body = gzip.compress(body, compresslevel=1)
            headers.append(("Content-Encoding", "gzip"))
        headers += [("Content-Length", str(len(body))), ("X-Content-Type-Options", "nosniff")]
        start_response(f"{answer.status.value} {answer.status.phrase}", [*headers, ("Cache-Control", "no-store")])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _route(self, environ: WSGIEnvironment) -> Answer | WSGIApplication:
        # WSGI hands the path's bytes over as Latin-1.
        path = environ.get("PATH_INFO", "/").encode("latin-1").decode(errors="replace")
        if path.startswith(PUSH_PREFIX):
            return self._push(path.removeprefix(PUSH_PREFIX), environ)
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return Answer(HTTPStatus.METHOD_NOT_ALLOWED, b"Use GET.\n", headers=[("Allow", "GET, HEAD")])
        if path == "/-/healthy":
            return Answer(HTTPStatus.OK, b"fairwatch is healthy.\n")
        if path == "/-/ready":
            if self._board.ready:
                return Answer(HTTPStatus.OK, b"fairwatch is ready.\n")
            return Answer(HTTPStatus.SERVICE_UNAVAILABLE, b"fairwatch is in its first cycle.\n")
        if not self._admits(environ):
            return _UNAUTHORIZED
        if path == "/metrics":
            return Answer(HTTPStatus.OK, self._board.scrape(), exposition.CONTENT_TYPE)
        return self._readings(environ) if path == "/api/v1/readings" else self._pages

    def _admits(self, environ: WSGIEnvironment) -> bool:
        token = self._board.fleet.loaded.config.token
        return token is None or presents_token(environ, token)

    def _readings(self, environ: WSGIEnvironment) -> Answer:
        runners = self._board.fleet.runners
        names = parse_qs(environ.get("QUERY_STRING", "")).get("monitor", list(runners))
        if not runners.keys() >= set(names):
            return Answer(HTTPStatus.NOT_FOUND, b"There is no such monitor.\n")
        document = daemon_document([runners[name].snapshot.public() for name in dict.fromkeys(names)])
        return Answer(HTTPStatus.OK, json_text(document).encode(), "application/json")

    def _push(self, target: str, environ: WSGIEnvironment) -> Answer | WSGIApplication:
        name, _, feed = target.rstrip("/").partition("/")
        runner = self._board.fleet.runners.get(name)
        intakes: dict[str, Intake] = dict(runner.intakes.items()) if runner else {}
        source = intakes[feed].source if (feed := feed or "predictions") in intakes else None
        # A source with a token of its own checks it, so that a sender need not hold the one that reads results.
        own_token = source is not None and isinstance(getattr(source.options, "token", None), SecretStr)
        if not own_token and not self._admits(environ):
            return _UNAUTHORIZED
        if source is None or source.endpoint is None:
            return Answer(HTTPStatus.NOT_FOUND, b"No monitor has a push source at this path.\n")
        return source.endpoint
