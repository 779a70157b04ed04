"""A web server on this machine that serves one log, and may demand a password or a signature."""

import base64
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        login = base64.b64decode(self.headers.get("Authorization", "")[len("Basic ") :]).decode()
        status = 200 if path.endswith("/log.csv") else 404
        if login != server.login:
            status = 401
        elif query != server.query:
            status = 403
        body = server.content if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        # As nginx does, it makes the ETag from the size and a time that doesn't move.
        self.send_header("ETag", f'"5f3a9c00-{len(body):x}"')
        self.send_header("Last-Modified", "Mon, 17 Aug 2020 15:00:00 GMT")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def log_server(content, login="", query=""):
    """Yield the server. Its `host` has the port, and its `content` can be changed."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.login, server.query = content, login, query
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
