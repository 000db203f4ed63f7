"""A stand-in for a model: it plays a script back in OpenAI's chat completions format.

Usage: scripted_model.py SCRIPT.json

It prints the loopback port that it listens on, where it also serves pages/. The script is a list
with a step for each turn: "say" is the reply's text, "run" a command for the shell tool, "call" and
"with" another tool and its arguments, "expect" text that the last message must hold, and "message"
a whole message to send as it is. {port} stands for the port.
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PAGES = Path(__file__).parent / "pages"


def next_message(script: list[Json], messages: list[Json]) -> Json:
    turn = sum(message["role"] == "assistant" for message in messages)
    if turn >= len(script):
        raise ValueError("the script has no more turns")
    step, last = script[turn], messages[-1]
    if step.get("expect", "") not in last["content"]:
        raise ValueError(f"expected {step['expect']!r} in {last['content']!r}")
    if last["role"] == "tool":
        asked = [call["id"] for message in messages for call in message.get("tool_calls", [])]
        answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        if asked != answered:
            raise ValueError("each tool call needs one answer")

    message: Json = step.get("message", {"role": "assistant", "content": step.get("say")})
    if "run" in step:
        step = {"call": "shell", "with": {"command": step["run"]}}
    if "call" in step:
        function = {"name": step["call"], "arguments": json.dumps(step.get("with", {}))}
        message["tool_calls"] = [{"id": f"call_{turn}", "type": "function", "function": function}]
    return message


def serve(script: str) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            pages = {f"/pages/{page.name}": page for page in PAGES.iterdir()}
            if self.path in pages:
                self.send_body(HTTPStatus.OK, "text/plain", pages[self.path].read_bytes())
            else:
                self.send_body(HTTPStatus.NOT_FOUND, "text/plain", b"no such page")

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                self.reply(HTTPStatus.NOT_FOUND, {"error": {"message": "no such route"}})
                return
            try:
                steps = json.loads(script.replace("{port}", str(server.server_port)))
                message = next_message(steps, request["messages"])
            except ValueError as error:
                self.reply(HTTPStatus.BAD_REQUEST, {"error": {"message": str(error)}})
                return
            finish = "tool_calls" if "tool_calls" in message else "stop"
            choice = {"index": 0, "message": message, "finish_reason": finish}
            asked, said = (len(json.dumps(part)) // 4 for part in (request, message))
            usage = {"prompt_tokens": asked, "completion_tokens": said}
            self.reply(HTTPStatus.OK, {"model": "scripted", "choices": [choice], "usage": usage})

        def reply(self, status: HTTPStatus, document: Json) -> None:
            self.send_body(status, "application/json", json.dumps(document).encode())

        def send_body(self, status: HTTPStatus, kind: str, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(Path(sys.argv[1]).read_text(encoding="utf-8"))
