"""A git forge and a package registry, which both want the tests' token.

`git http-backend` serves the repositories in DIRECTORY/forge at /git/. The files in
DIRECTORY/registry are at /registry/, and a folder's is its `index`.
"""

import base64
import os
import subprocess

TOKEN = "dummy-secret-0f3a9c71d2"


def has_token(site):
    scheme, _, given = (site.headers["Authorization"] or "").partition(" ")
    return (base64.b64decode(given).decode() if scheme == "Basic" else given).endswith(TOKEN)


def run_backend(site, path, query, body, directory):
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(directory / "forge"),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": site.headers["Git-Protocol"] or "",
        "REMOTE_USER": "agent",
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "REQUEST_METHOD": site.command,
        "CONTENT_TYPE": site.headers["Content-Type"] or "",
        "HTTP_CONTENT_ENCODING": site.headers["Content-Encoding"] or "",
    }
    done = subprocess.run(
        ["git", "http-backend"], input=body, env=environment, capture_output=True, check=False
    )
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    site.reply(content, int(headers.pop("Status", "200")[:3]), **headers)


def serve(site, path, query, body, directory):
    """Returns False if the request is not one of these."""
    if not path.startswith(("/git/", "/registry/")):
        return False
    if not has_token(site):
        site.reply(b"", 401, WWW_Authenticate='Basic realm="forge"')
    elif path.startswith("/git/"):
        run_backend(site, path.removeprefix("/git"), query, body, directory)
    else:
        file = directory / path[1:]
        file = file / "index" if file.is_dir() else file
        content = file.read_bytes() if file.is_file() else b""
        kind = "text/html" if content.startswith(b"<") else "application/json"
        site.reply(content, 200 if content else 404, Content_Type=kind)
    return True
