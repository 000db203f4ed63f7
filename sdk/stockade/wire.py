"""HTTP to a service. Every failure is raised as one of this package's errors."""

import contextlib
import http.client
import json
import socket
import ssl
import urllib.parse
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from .errors import Error, Refused, Unavailable, error_from
from .interrupt import hang_up, on_interrupt
from .results import Json

_CONNECT_SECONDS = 30


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)


def _error_in(reply: http.client.HTTPResponse) -> Error:
    try:
        # A service of release 0.1 gives no kind.
        usual = {"kind": "unavailable"} if reply.status in (429, 503) else {}
        return error_from(usual | json.load(reply)["error"])
    except (ValueError, KeyError, TypeError):
        return Unavailable(f"the answer is {reply.status}, and not Stockade's", "check the address")


class Wire:
    def __init__(self, address: str, token: str | None, tls: ssl.SSLContext | None) -> None:
        self._address = address
        self._url = urllib.parse.urlsplit(address)
        self._tls = tls
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        if not address.startswith(("/", "http://", "https://")):
            raise Refused(f"{address} is no address", "give a URL, or the path of a socket")

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(
                self._url.netloc, timeout=_CONNECT_SECONDS, context=self._tls
            )
        if self._url.scheme == "http":
            return http.client.HTTPConnection(self._url.netloc, timeout=_CONNECT_SECONDS)
        return _UnixConnection(self._address)

    @contextlib.contextmanager
    def open(
        self, method: str, path: str, body: Json | None = None, headers: Mapping[str, str] = {}
    ) -> Iterator[http.client.HTTPResponse]:
        """Sends a request, and yields the reply. Leaving the block closes the connection."""
        prefix = self._url.path.rstrip("/") if self._url.scheme else ""
        with contextlib.closing(self._connection()) as connection:
            try:
                connection.connect()
                line = connection.sock
                line.settimeout(None)
                with on_interrupt(lambda: hang_up(line)):
                    with contextlib.suppress(ConnectionError):  # A refusal may come mid-body.
                        connection.request(
                            method,
                            f"{prefix}/v1/{path}",
                            None if body is None else json.dumps(body).encode(),
                            {"Content-Type": "application/json", **self._headers, **headers},
                        )
                    with connection.getresponse() as reply:
                        if reply.status >= 300:
                            raise _error_in(reply)
                        yield reply
            except (OSError, http.client.HTTPException) as error:
                raise Unavailable(
                    f"the service at {self._address} did not answer: {error}",
                    "check the address, and that stockade serve is running",
                ) from error

    def call(
        self, method: str, path: str, body: Json | None = None, headers: Mapping[str, str] = {}
    ) -> Json:
        with self.open(method, path, body, headers) as reply:
            return dict(json.load(reply))

    def events(
        self, method: str, path: str, body: Json | None = None
    ) -> Generator[tuple[str, Any], None, None]:
        """The name and data of each server-sent event, up to the one named end."""
        with self.open(method, path, body) as reply:
            name = ""
            for line in reply:
                if line.startswith(b"event: "):
                    name = line[7:].decode().strip()
                elif line.startswith(b"data: ") and line.endswith(b"\n"):
                    yield name, json.loads(line[6:])
                    if name == "end":
                        return
                    name = ""
            raise ConnectionError("it hung up early")
