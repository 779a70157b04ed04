"""A webhook on loopback, which keeps the notices that it gets."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def webhook():
    """Yields its address and its notices. Below /broken it answers 500, and /silent never does."""
    received, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path.startswith("/silent"):
                closing.wait()
                return
            if is_taken := not self.path.startswith("/broken"):
                received.append(body | {"path": self.path})
            self.send_response(200 if is_taken else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            closing.set()
            server.shutdown()


def saving_blocks(address, *names):
    """Python that saves a block for each name, which posts to that path."""
    return f"""
from prefect.blocks.notifications import CustomWebhookNotificationBlock

for name in {names!r}:
    CustomWebhookNotificationBlock(
        name=name,
        url=f"{address}/{{name}}/path-that-is-secret",
        json_data={{"subject": "{{{{subject}}}}", "body": "{{{{body}}}}"}},
        timeout=600,
    ).save(name)
"""
