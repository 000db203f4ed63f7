"""The model "billed", which keeps a bill of its own: $3 and $15 a million tokens, with a cache.

A token is four bytes of JSON, a picture 1,500 tokens and a PDF 3,000. A request's metadata.user_id
can name a fault: "fails" at once, "hangs" after some text, "thinks" unseen, or "slow".
"""

import json
import re
import select
import threading
import time

import models

OUTPUT = 300
COUNTED = {
    "/v1/messages/count_tokens": "model messages system tools tool_choice thinking output_config "
    "context_management",
    "/v1/responses/input_tokens": "model input instructions tools tool_choice parallel_tool_calls "
    "reasoning text truncation previous_response_id conversation",
}
STATE = {"cached": 0, "calls": 0}
TURN = threading.Lock()


def input_tokens(request):
    keys = ("system", "instructions", "tools", "messages", "input")
    text = json.dumps([request.get(key) for key in keys])
    text, pictures = re.subn(r"iVBORw0KGgo[\w+/=]+", "", text)
    text, documents = re.subn(r"JVBERi0[\w+/=]+", "", text)
    return len(text) // 4 + 1500 * pictures + 3000 * documents


def count(site, path, request):
    if request["model"] != "billed":
        return site.reply(b"", 404)
    if extra := set(request) - set(COUNTED[path].split()):
        return site.reply(f"{extra}: extra inputs are not permitted".encode(), 400)
    site.reply(json.dumps({"input_tokens": input_tokens(request)}).encode())


def with_usage(events, path, fresh, cached, output):
    for event in events:
        inner = event.get("message") or event.get("response") or event if event != "[DONE]" else {}
        if "usage" not in inner:
            continue
        if path == "/v1/messages":
            inner["usage"] = {"output_tokens": 1 if "message" in event else output}
            inner["usage"] |= {"input_tokens": fresh, "cache_read_input_tokens": cached}
            continue
        names = ("input", "output") if path == "/v1/responses" else ("prompt", "completion")
        inner["usage"] |= {f"{names[0]}_tokens": fresh + cached, f"{names[1]}_tokens": output}
        inner["usage"]["total_tokens"] = fresh + cached + output
        inner["usage"][f"{names[0]}_tokens_details"]["cached_tokens"] = cached


def failure(path, first):
    if path == "/v1/messages":
        return {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    error = {"code": "server_error", "message": "try again"}
    failed = first["response"] | {"status": "failed", "error": error, "usage": None}
    return {"type": "response.failed", "response": failed, "sequence_number": 1}


def serve(site, path, request, directory):
    fault = request.get("metadata", {}).get("user_id")
    keys = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    output = min([OUTPUT] + [request[key] for key in keys if request.get(key)])
    tokens = input_tokens(request)
    with TURN:
        cached = min(STATE["cached"], tokens)
        STATE["cached"] = tokens
        STATE["calls"] += 1
        at_once = STATE["calls"]
    reply = models.ROUTES[path](request, "word " * 200 if fault == "hangs" else "hello", None)
    events = reply if isinstance(reply, list) else [reply]
    with_usage(events, path, tokens - cached, cached, output)
    entry = {"cost": ((tokens - cached) * 3 + cached * 0.3 + output * 15) / 1e6, "calls": at_once}
    if fault == "slow":
        time.sleep(1)
    if fault == "fails":
        events, entry["cost"] = [failure(path, events[0])], 0
    waits = fault in ("hangs", "thinks")
    lines = [models.event_text(event).encode() for event in events]
    if waits:
        site.stream(lines[: 3 if fault == "hangs" else 1])
        site.close_connection = True
        entry["was_closed"] = bool(select.select([site.connection], [], [], 20)[0])
    with TURN, (directory / "bills.jsonl").open("a") as log:
        STATE["calls"] -= 1
        log.write(json.dumps(entry) + "\n")
    if isinstance(reply, dict):
        site.reply(json.dumps(reply).encode(), Content_Type="application/json")
    elif not waits:
        site.stream([*lines, b""])
