"""Stands between a client and a server on loopback, and fails as a network does."""

import math
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.target_port = self.server_address[1], target_port
        self.budget = math.inf
        """How many more bytes get through to the clients. A connection that wants more is cut."""
        self.hangs = False
        """Whether such a connection falls silent instead, for good."""


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target_port)) as server:
            while data := (sender := select.select([client, server], [], [])[0][0]).recv(4096):
                if sender is server:
                    relay.budget -= len(data)
                    if relay.budget < 0:
                        break
                (client if sender is server else server).sendall(data)
            while data and relay.hangs and client.recv(4096):
                pass


@contextmanager
def relay_to(port):
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
