"""The hosts that tasks reach in the tests: a site in plain HTTP and in TLS, and a CONNECT proxy.

Usage: origin.py DIRECTORY

DIRECTORY has server.pem, and gets requests.jsonl. The three ports are printed.
"""

import base64
import contextlib
import gzip
import hashlib
import json
import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import accounts
import billing
import forge
import models

DIRECTORY = Path(sys.argv[1])


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces, kind="text/event-stream"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def serve(self):
        body = self.read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        entry = {"method": self.command, "path": self.path, "headers": headers}
        entry["body"] = body[:2000].decode("latin-1")
        with (DIRECTORY / "requests.jsonl").open("a") as log:
            log.write(json.dumps(entry) + "\n")
        path, _, query = self.path.partition("?")
        if any(other.serve(self, path, query, body, DIRECTORY) for other in (accounts, forge)):
            return
        if path in models.ROUTES:
            self.model(path, json.loads(body))
        elif path in billing.COUNTED:
            billing.count(self, path, json.loads(body))
        else:
            getattr(self, "route_" + path[1:], self.route_other)(body, query)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def route_other(self, *_):
        self.reply(b"hello\n")

    def route_hash(self, body, _):
        self.reply(hashlib.sha256(body).hexdigest().encode() + b"  -\n")

    def route_redirect(self, _, query):
        self.reply(b"", 302, Location=query)

    def route_echo(self, *_):
        given = self.headers["Authorization"]
        self.reply(given.encode(), X_Echo=given)

    def route_squeezed(self, *_):
        self.reply(gzip.compress(self.headers["Authorization"].encode()), Content_Encoding="gzip")

    def route_trickle(self, *_):
        def slowly():
            for byte in self.headers["Authorization"].encode():
                time.sleep(0.002)
                yield bytes([byte])

        self.stream(slowly())
        self.wfile.write(b"0\r\n\r\n")

    def route_silent(self, _, seconds):
        def events():
            yield b"data: one\n\n"
            time.sleep(float(seconds))
            yield b"data: two\n\n"
            yield b""

        self.stream(events())

    def route_drop(self, *_):
        self.stream([b"data: one\n\n"])
        self.close_connection = True

    def route_socket(self, *_):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        )
        self.end_headers()
        self.close_connection = True
        while start := self.rfile.read(2):
            mask, masked = self.rfile.read(4), self.rfile.read(start[1] & 0x7F)
            text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(masked))
            text = self.headers["Authorization"].encode() if text == b"key?" else text
            self.wfile.write(bytes([start[0], len(text)]) + text)
            if start[0] & 0xF == 8:
                break

    def stall(self, first):
        self.stream([models.event_text(first).encode()])
        (DIRECTORY / "stalled").touch()
        with contextlib.suppress(OSError):
            self.rfile.read(1)
        (DIRECTORY / "hung_up").touch()
        self.close_connection = True

    def model(self, path, request):
        if request["model"] == "billed":
            return billing.serve(self, path, request, DIRECTORY)
        if request["model"] == "busy":
            return self.reply(b'{"error": {"message": "later"}}', 429)
        if (DIRECTORY / "keep_bodies").exists():
            with (DIRECTORY / "bodies").open("a") as log:
                log.write(json.dumps(request) + "\n")
            if "STALL" in json.dumps(request) and request.get("tools"):
                return self.stall(models.reply_to(path, request)[0])
        time.sleep(0.05)  # So that requests overlap.
        reply = models.reply_to(path, request)
        if request["model"] == "lingers":
            return self.stream(linger_after(json.dumps(reply).encode()), "application/json")
        if isinstance(reply, dict):
            return self.reply(json.dumps(reply).encode(), Content_Type="application/json")
        lines = [models.event_text(event) for event in reply]
        self.close_connection = request["model"] == "cut"
        self.stream(
            line.encode() for line in (lines[:1] if self.close_connection else [*lines, ""])
        )


class Proxy(Site):
    def do_CONNECT(self):
        self.close_connection = True
        if (
            self.headers["Proxy-Authorization"]
            != "Basic " + base64.b64encode(b"me:proxy/password").decode()
        ):
            return self.reply(b"", 407)
        host, port = self.path.split(":")
        if host in accounts.HOSTS:
            port = servers[1].socket.getsockname()[1]
        elif host != "api.test":
            return self.reply(b"", 403)
        with socket.create_connection(("127.0.0.1", int(port))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(self.connection, far), daemon=True).start()
            copy(far, self.connection)


def linger_after(piece):
    yield piece
    time.sleep(30)


def copy(source, sink):
    with contextlib.suppress(OSError):
        while piece := source.recv(65536):
            sink.sendall(piece)
        sink.shutdown(socket.SHUT_WR)


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 128

    def server_bind(self):
        self.socket.bind(self.server_address)  # The usual one looks its own name up.

    def handle_error(self, *_):
        pass  # Clients break off on purpose.


servers = [Server(("::", 0), handler) for handler in (Site, Site, Proxy)]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(DIRECTORY / "server.pem")
servers[1].socket = tls.wrap_socket(
    servers[1].socket, server_side=True, do_handshake_on_connect=False
)
for server in servers:
    threading.Thread(target=server.serve_forever).start()
print(*(server.socket.getsockname()[1] for server in servers), flush=True)
