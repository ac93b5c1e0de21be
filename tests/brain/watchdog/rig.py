"""A webhook that records what it is sent, and watchdogs that run in the test's own process."""

import asyncio
import json
import threading
import time
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from brain.app import assembled
from brain.watchdog.process import Watchdog


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200
        self.alerts = []
        """The bodies that it accepted, each with the time of its arrival as `at`."""
        self.refused = self.pings = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def heard(self, topic=None):
        """Pairs of the event and the topic."""
        pairs = [(alert["event"], alert["incident"]["topic"]) for alert in self.alerts]
        return [pair for pair in pairs if topic in (None, pair[1])]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.pings += 1
        self._answer(200)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (status := self.server.status) == 200:
            self.server.alerts.append({**body, "at": time.monotonic()})
        else:
            self.server.refused += 1
        self._answer(status)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def watchdog(settings):
    return Watchdog(lambda: settings, assembled)


@asynccontextmanager
async def on_watch(settings):
    task = asyncio.create_task(watchdog(settings).run())
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
