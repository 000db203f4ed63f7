"""Reasoning for actor.py's replies, and what each provider refuses when it comes back.

Anthropic refuses a thinking block once anything before it has changed. OpenAI, Gemini and DeepSeek
refuse a tool call without the reasoning that came with it.
"""

import hashlib
import json

THOUGHT_CALLS = set()
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}


def signature(request, messages, blocks=()):
    def plain(block):
        return {key: value for key, value in block.items() if key != "cache_control"}

    said = [plain(block) for message in messages for block in message["content"]]
    before = [request["system"], request.get("tools"), said, [block["type"] for block in blocks]]
    return hashlib.sha256(json.dumps(before).encode()).hexdigest()


def added(path, request, events):
    """Anthropic's reply thinks before each block."""
    if path == "/v1/messages":
        made, blocks = [], []
        for event in events:
            if event["type"] == "content_block_start":
                signed = signature(request, request["messages"], blocks)
                block = {"type": "thinking", "thinking": "", "signature": ""}
                deltas = [{"thinking": "Hmm."}, {"signature": signed}]
                made.append({"type": "content_block_start", "content_block": block})
                made += [{"type": "content_block_delta", "delta": delta} for delta in deltas]
                made.append({"type": "content_block_stop"})
                blocks += [block, event["content_block"]]
            made.append(event)
        return made
    for event in events[:-1]:
        for call in event["choices"][0]["delta"].get("tool_calls", []):
            if "id" in call:
                THOUGHT_CALLS.add(call["id"])
                call["extra_content"] = SIGNATURE
    return [{"choices": [{"delta": {"reasoning_content": piece}}]} for piece in "Hm"] + events


def responses(step, calls, stream):
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}]
    if step.get("say"):
        text = {"type": "output_text", "text": step["say"], "annotations": []}
        items.append({"type": "message", "id": "m", "role": "assistant", "content": [text]})
        items[-1] |= {"status": "completed", "phase": "commentary" if calls else "final_answer"}
    for key, name, arguments in calls:
        items.append({"type": "function_call", "call_id": key, "name": name})
        items[-1]["arguments"] = arguments
    usage = {"input_tokens": 30, "output_tokens": 10, "total_tokens": 40}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 5}
    whole = {"id": "r", "object": "response", "created_at": 1, "model": "small", "tools": []}
    whole |= {"tool_choice": "auto", "parallel_tool_calls": True, "status": "completed"}
    whole |= {"output": items, "usage": usage}
    events = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]
    events.append({"type": "response.completed", "response": whole})
    if step.get("fails"):
        error = {"code": "server_error", "message": "try again"}
        failed = whole | {"status": "failed", "error": error, "usage": None}
        events = [{"type": "response.failed", "response": failed}]
    return [event | {"sequence_number": 0} for event in events] if stream else whole


def objection(path, request):
    if path == "/v1/responses":
        kinds = " ".join(item.get("type", "user") for item in request["input"])
        if extra := {"max_tokens", "seed", "stop", "messages"} & set(request):
            return f"Unknown parameter: {extra}"
        if kinds.count("function_call ") != kinds.count("function_call_output"):
            return "No tool output found for function call"
        if "output function_call " in kinds or "user function_call " in kinds:
            return "Item of type 'function_call' was provided without its 'reasoning' item"
        if "reasoning user" in kinds or kinds.endswith("reasoning"):
            return "Item of type 'reasoning' was provided without its required following item"
        return None
    if request["model"] == "newest" and request.get("tools"):
        return "Function tools are not supported in /v1/chat/completions. Use /v1/responses."
    for index, message in enumerate(request["messages"]):
        for call in message.get("tool_calls", []):
            returned = call.get("extra_content"), message.get("reasoning_content")
            if call["id"] in THOUGHT_CALLS and returned != (SIGNATURE, "Hm"):
                return "Function call is missing a thought_signature or its reasoning_content"
        if path != "/v1/messages":
            continue
        blocks = message["content"]
        if not blocks or any(block.get("text") == "" for block in blocks):
            return "messages: content must be non-empty"
        for at, block in enumerate(blocks):
            signed = signature(request, request["messages"][:index], blocks[:at])
            if block["type"] == "thinking" and block["signature"] != signed:
                return "Invalid `signature` in `thinking` block"
    return None


def check_formats(requests):
    """Checks the replies above, and the loop's requests, against the types of OpenAI's client."""
    from openai.types.responses import ResponseInputParam, ResponseStreamEvent, ToolParam
    from pydantic import TypeAdapter

    for step in ({"say": "hi"}, {"fails": True}):
        for event in responses(step, [("c", "shell", "{}")], True):
            TypeAdapter(ResponseStreamEvent).validate_python(event)
    inputs, tools = TypeAdapter(ResponseInputParam), TypeAdapter(list[ToolParam])
    for line in requests:
        inputs.validate_python(json.loads(line)["input"])
        tools.validate_python(json.loads(line).get("tools", []))


if __name__ == "__main__":
    import sys

    check_formats(sys.stdin)
