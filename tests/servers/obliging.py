"""The model of the manual's examples, on port 11434. It does the least that each asks of it."""

import json
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from models import chat

PATCH = [{"op": "replace", "path": "/agent/instructions", "value": "Try harder."}]
CHECK = {"path": "acceptance.checks", "value": {"matches": "done"}}


def answer(request):
    messages = request["messages"]
    if messages[0]["content"].startswith("You improve"):
        return chat(request, json.dumps({"reason": "a hunch", "patch": PATCH}), None)
    tools = [tool["function"]["name"] for tool in request.get("tools", [])]
    is_to_add = "add" in tools and messages[-1]["role"] != "tool"
    return chat(request, "done", ("add", CHECK) if is_to_add else None)


class Model(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        made = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if isinstance(made, dict):
            kind, text = "application/json", json.dumps(made)
        else:
            events = (event if event == "[DONE]" else json.dumps(event) for event in made)
            kind, text = "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


ThreadingTCPServer.allow_reuse_address = True
server = ThreadingTCPServer(("127.0.0.1", 11434), Model)
print("ready", flush=True)
server.serve_forever()
