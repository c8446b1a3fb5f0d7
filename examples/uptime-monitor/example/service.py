"""A stand-in for an uptime service. It keeps monitors in memory, and prints each request."""

from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "open-sesame"
monitors = {}


class Service(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401)
        if self.command == "PUT":
            monitors[self.path] = body
        if self.path not in monitors:
            return self.reply(404)
        self.reply(200, monitors.pop(self.path) if self.command == "DELETE" else monitors[self.path])

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = answer


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8099), Service).serve_forever()
