"""A stand-in for a model: it plays a script back in OpenAI's chat completions format.

Usage: scripted_model.py SCRIPT.json

It prints the loopback port that it listens on. The script is a list with a step for each turn:
"say" is the reply's text, "run" a command for the shell tool, "expect" text that the last message
must hold, and "message" a whole message to send as it is.
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]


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
        function = {"name": "shell", "arguments": json.dumps({"command": step["run"]})}
        message["tool_calls"] = [{"id": f"call_{turn}", "type": "function", "function": function}]
    return message


def serve(script: list[Json]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                self.reply(HTTPStatus.NOT_FOUND, {"error": {"message": "no such route"}})
                return
            try:
                message = next_message(script, request["messages"])
            except ValueError as error:
                self.reply(HTTPStatus.BAD_REQUEST, {"error": {"message": str(error)}})
                return
            finish = "tool_calls" if "tool_calls" in message else "stop"
            choice = {"index": 0, "message": message, "finish_reason": finish}
            self.reply(HTTPStatus.OK, {"object": "chat.completion", "choices": [choice]})

        def reply(self, status: HTTPStatus, document: Json) -> None:
            body = json.dumps(document).encode()
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
