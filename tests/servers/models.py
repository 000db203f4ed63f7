"""Scripted stand-ins for OpenAI's chat completions and responses, and Anthropic's messages.

Given a shell tool, each runs the command that follows "RUN:" in the prompt, and then says "done".
Otherwise it says "hello", using every output token that it is allowed, up to 50. Each document is
checked against the type that the provider's own client generates from its specification.
"""

import json
import re

INPUT, CACHED, WRITTEN = 30, 10, 4
SHELLS = {
    "exec_command": lambda command: {"cmd": command},
    "shell_command": lambda command: {"command": command},
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "repair"},
    "shell": lambda command: {"command": command},
}


def tool_call(request):
    text = json.dumps(request)
    url = re.search(r"FETCH:([0-9a-f]+)", text)
    if url and "call_0" not in text and request.get("tools"):
        return "WebFetch", {"url": bytes.fromhex(url[1]).decode(), "prompt": "Read it."}
    command = re.search(r"RUN:([0-9a-f]+)", text)
    if not command or "call_0" in text:
        return None
    names = re.findall(r'"name": "(\w+)"', text)
    for name, arguments in SHELLS.items():
        if name in names:
            return name, arguments(bytes.fromhex(command[1]).decode())
    return None


def output_tokens(request):
    keys = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return min([50] + [request[key] for key in keys if request.get(key)])


def chat(request, text, call):
    used = output_tokens(request)
    usage = {"prompt_tokens": INPUT, "completion_tokens": used, "total_tokens": INPUT + used}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    base = {"id": "chat-1", "created": 1, "model": request["model"] + "-2026-01-02"}
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [
            {"index": 0, "id": "call_0", "type": "function", "function": function}
        ]
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    if not request.get("stream"):
        return base | {
            "object": "chat.completion",
            "choices": [end | {"message": message}],
            "usage": usage,
        }
    base["object"] = "chat.completion.chunk"
    events = [
        base | {"choices": [{"index": 0, "delta": message}]},
        base | {"choices": [end | {"delta": {}}]},
    ]
    if request.get("stream_options", {}).get("include_usage"):
        events.append(base | {"choices": [], "usage": usage})
    return [*events, "[DONE]"]


def responses(request, text, call):
    used = output_tokens(request)
    usage = {"input_tokens": INPUT, "output_tokens": used, "total_tokens": INPUT + used}
    usage["input_tokens_details"] = {"cached_tokens": CACHED, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    item = {"id": "item_1", "status": "completed", "type": "message", "role": "assistant"}
    item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
    delta = {
        "type": "response.output_text.delta",
        "delta": text,
        "content_index": 0,
        "logprobs": [],
    }
    if call:
        item = {"id": "item_1", "status": "completed", "type": "function_call", "call_id": "call_0"}
        item |= {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    base = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "tools": [],
        "tool_choice": "auto",
    }
    base |= {"model": request["model"] + "-2026-01-02", "parallel_tool_calls": False}
    whole = base | {"status": "completed", "output": [item], "usage": usage}
    if not request.get("stream"):
        return whole
    events = [
        {"type": "response.created", "response": base | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        delta | {"item_id": "item_1", "output_index": 0},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(request, text, call):
    used = output_tokens(request)
    usage = {"input_tokens": INPUT - CACHED - WRITTEN, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": CACHED, "cache_creation_input_tokens": WRITTEN}
    usage["cache_creation"] = {
        "ephemeral_5m_input_tokens": WRITTEN - 1,
        "ephemeral_1h_input_tokens": 1,
    }
    block, opening = {"type": "text", "text": text}, {"text": ""}
    delta = {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": "call_0", "name": call[0], "input": call[1]}
        opening, delta = (
            {"input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call[1])},
        )
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    base = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request["model"] + "-20260102",
    }
    if not request.get("stream"):
        return base | stop | {"content": [block], "usage": usage | {"output_tokens": used}}
    return [
        {"type": "message_start", "message": base | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": used}},
        {"type": "message_stop"},
    ]


ROUTES = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}


def event_text(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def reply_to(path, request):
    """A document, or a list of events."""
    call = tool_call(request)
    said = "done" if "call_0" in json.dumps(request) else "hello"
    return ROUTES[path](request, said, call)


def check_formats():
    import anthropic.types
    import openai.types.chat
    import openai.types.responses
    from pydantic import TypeAdapter

    types = {
        chat: (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
        responses: (openai.types.responses.Response, openai.types.responses.ResponseStreamEvent),
        messages: (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
    }
    checked = 0
    for make, (whole, event) in types.items():
        for call in (None, ("shell", {"command": "true"})):
            TypeAdapter(whole).validate_python(make({"model": "m"}, "hi", call))
            request = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
            for document in make(request, "hi", call):
                if document != "[DONE]":
                    TypeAdapter(event).validate_python(document)
                    checked += 1
    print(checked)


if __name__ == "__main__":
    check_formats()
