"""The HTTP server."""

import logging
import ssl
import sys
import threading
from wsgiref.types import WSGIApplication

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from fairwatch.config.daemon import Address
from fairwatch.config.loader import LoadedConfig
from fairwatch.host.options import under
from fairwatch.plugin import InputError

log = logging.getLogger(__name__)

_THREADS = 16
_MAX_HEADER_BYTES = 2**16
# A request gives up Python's lock at each read and write, and may wait this long for each busy thread to get it back.
_SWITCH_SECONDS = 0.001


def tls_adapter(loaded: LoadedConfig) -> BuiltinSSLAdapter | None:
    tls = loaded.config.tls
    if tls is None:
        return None
    with loaded.locating(), under("tls"):
        try:
            return BuiltinSSLAdapter(str(loaded.base / tls.certificate), str(loaded.base / tls.key))
        except OSError as error:
            problem = "they are no matching pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"cannot use {tls.certificate} and {tls.key}: {problem}") from None


class _Server(wsgi.Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        log.log(level if level > logging.INFO else logging.DEBUG, msg, exc_info=traceback)


class HttpServer:
    """Listens from the moment that it is made."""

    def __init__(self, loaded: LoadedConfig, application: WSGIApplication) -> None:
        listen = loaded.config.listen
        self._server = _Server(
            (listen.host, listen.port),
            application,
            numthreads=_THREADS,
            server_name="fairwatch",
            request_queue_size=256,
            shutdown_timeout=2,
        )
        self._server.max_request_header_size = _MAX_HEADER_BYTES
        self._server.ssl_adapter = tls_adapter(loaded)
        try:
            self._server.prepare()
        except OSError as error:
            problem = "the port is in use" if "in use" in str(error) else str(error).rpartition("] ")[2].rstrip(")")
            raise InputError(f"cannot listen on {listen}: {problem}; change `listen`") from None
        self.url = (
            f"{'https' if loaded.config.tls else 'http'}://{Address(listen.host, int(self._server.bind_addr[1]))}"
        )
        sys.setswitchinterval(_SWITCH_SECONDS)
        threading.Thread(target=self._server.serve, name="http", daemon=True).start()

    def close(self) -> None:
        self._server.stop()
