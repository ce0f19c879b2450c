"""Prometheus and Alertmanager on loopback, with the configurations of deploy/ at a faster pace, and a webhook."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import yaml
from deploy.generate import FOLDER

from support.servers import eventually, fetch, free_port, program, running


class Stack:
    def __init__(self, folder):
        self._targets = folder / "targets.json"
        self.address = f"127.0.0.1:{free_port()}"
        self.deliveries = []

    def scrape(self, url):
        """Scrape this daemon from now on, in place of any other."""
        draft = self._targets.with_suffix(".draft")
        draft.write_text(json.dumps([{"targets": [urlsplit(url).netloc]}]))
        draft.replace(self._targets)

    def api(self, path, **arguments):
        status, body = fetch(f"http://{self.address}/api/v1/{path}?{urlencode(arguments)}")
        assert status == 200, f"{body} for {arguments}"
        return json.loads(body)["data"]

    def query(self, expression, *, instant=True):
        if instant:
            return self.api("query", query=expression)["result"]
        now = time.time()
        return self.api("query_range", query=expression, start=now - 60, end=now, step=1)["result"]

    def delivered(self, name, status=None):
        """The alerts of this name that reached the webhook, in order, each with its `receiver`."""
        alerts = [
            {**alert, "receiver": message["receiver"]} for message in self.deliveries for alert in message["alerts"]
        ]
        return [one for one in alerts if one["labels"]["alertname"] == name and status in (None, one["status"])]


@contextmanager
def _webhook(deliveries):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            deliveries.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def _alertmanager_config(hook):
    config = yaml.safe_load((FOLDER / "alertmanager/alertmanager.yml").read_text())
    config["route"].update(group_wait="1s", group_interval="1s")
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": hook}]
    return config


def _prometheus_config(alertmanager):
    config = yaml.safe_load((FOLDER / "prometheus/prometheus.yml").read_text())
    config["global"].update(scrape_interval="1s", evaluation_interval="1s")
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
    config["scrape_configs"][0].update(static_configs=[], file_sd_configs=[{"files": ["targets.json"]}])
    return config


@contextmanager
def prometheus_stack(folder, rules):
    stack, alertmanager = Stack(folder), f"127.0.0.1:{free_port()}"
    (folder / "rules.yml").write_text(rules, encoding="utf-8")

    with ExitStack() as servers:

        def start(name, address, config, *flags):
            (folder / f"{name}.yml").write_text(yaml.safe_dump(config))
            command = [program(name), f"--config.file={name}.yml", f"--web.listen-address={address}", *flags]
            servers.enter_context(running(command, folder / f"{name}.log", cwd=folder))
            eventually(lambda: fetch(f"http://{address}/-/ready")[0] == 200)

        config = _alertmanager_config(servers.enter_context(_webhook(stack.deliveries)))
        start("prometheus-alertmanager", alertmanager, config, "--storage.path=alerts", "--cluster.listen-address=")
        start("prometheus", stack.address, _prometheus_config(alertmanager), "--storage.tsdb.path=tsdb")
        eventually(lambda: stack.api("alertmanagers")["activeAlertmanagers"])
        yield stack
