"""A model whose success rates are known, and a proposer that plays a list of patches.

Usage: pupil.py DIRECTORY

It answers "right" with the chance that its instructions give as rate=R, or as dev=R for an input
that has "dev" in it, and otherwise "wrong". The same instructions and input give the same answer.
An input with "fetch" in it makes it fetch /page first, and answer with that. As a proposer, it
takes its patch from DIRECTORY/patches.json. An input with "hold" in it waits for DIRECTORY/go.
While DIRECTORY/down is there, it fails. Each request is added to DIRECTORY/asked.jsonl.
"""

import json
import random
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DIRECTORY = Path(sys.argv[1])


def log(name, entry):
    with (DIRECTORY / name).open("a") as file:
        file.write(json.dumps(entry) + "\n")


def propose(brief):
    patches = json.loads((DIRECTORY / "patches.json").read_text())
    patch = patches[len(json.loads(brief).get("earlier_patches", []))]
    if isinstance(patch, str):
        patch = [{"op": "replace", "path": "/agent/instructions", "value": patch}]
    return {"content": json.dumps({"reason": "a hunch", "patch": patch})}


def answer(messages):
    instructions, given = messages[0]["content"], messages[1]["content"]
    if instructions.startswith("You improve"):
        return propose(given)
    while "hold" in given and not (DIRECTORY / "go").exists():
        time.sleep(0.02)
    if "fetch" in given and len(messages) == 2:
        arguments = json.dumps({"url": f"http://localhost:{PAGES.socket.getsockname()[1]}/page"})
        call = {"index": 0, "id": "c1", "function": {"name": "http_get", "arguments": arguments}}
        return {"tool_calls": [call]}
    if "fetch" in given:
        return {"content": messages[-1]["content"]}
    rates = dict(re.findall(r"(rate|dev)=([\d.]+)", instructions))
    rate = float(rates.get("dev" if "dev" in given else "rate", rates["rate"]))
    return {"content": "right" if random.Random(instructions + given).random() < rate else "wrong"}


class Pupil(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        log("fetched.jsonl", self.path)
        self.reply("text/plain", "the page is right")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (DIRECTORY / "down").exists():
            return self.send_error(503)
        log("asked.jsonl", request)
        event = {
            "choices": [{"delta": answer(request["messages"]), "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        self.reply("text/event-stream", f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self):
        self.socket.bind(self.server_address)  # The usual one looks its own name up.

    def handle_error(self, *_):
        pass  # Clients are killed on purpose.


MODEL, PAGES = Server(("127.0.0.1", 0), Pupil), Server(("127.0.0.1", 0), Pupil)
threading.Thread(target=PAGES.serve_forever, daemon=True).start()
print(MODEL.socket.getsockname()[1], PAGES.socket.getsockname()[1], flush=True)
MODEL.serve_forever()
