"""Prints providers' replies, each with what litellm says that it costs, as lines of JSON.

Each reply is first checked against the type that the provider's own client has for it.
"""

import json
import os

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

import litellm
from anthropic.types.beta import BetaMessage
from litellm.llms.anthropic.chat.transformation import AnthropicConfig
from litellm.types.llms.openai import ResponsesAPIResponse
from openai.types import CreateEmbeddingResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response


def show(operation, reply, cost):
    print(json.dumps({"operation": operation, "reply": reply, "cost": cost}))


def message(model, **usage):
    usage = {"input_tokens": 1200, "output_tokens": 800} | usage
    reply = {"id": "m", "type": "message", "role": "assistant", "content": [], "model": model}
    BetaMessage.model_validate(reply | {"usage": usage})
    read = litellm.ModelResponse(model=model, usage=AnthropicConfig().calculate_usage(usage, None))
    cost = litellm.completion_cost(read, model=model, custom_llm_provider="anthropic")
    show("messages", reply | {"usage": usage}, cost)


def chat(model, prompt=9000, tier="default", written=None, **details):
    usage = {"prompt_tokens": prompt, "completion_tokens": 700, "total_tokens": prompt + 700}
    usage |= {"prompt_tokens_details": details, "completion_tokens_details": written or {}}
    reply = {"id": "c", "object": "chat.completion", "created": 1, "model": model, "choices": []}
    reply |= {"service_tier": tier, "usage": usage}
    ChatCompletion.model_validate(reply)
    cost = litellm.completion_cost(litellm.ModelResponse(**reply), model=model, service_tier=tier)
    show("chat", reply, cost)


def response(model, prompt=9000, tier="default", output=(), **details):
    usage = {"input_tokens": prompt, "output_tokens": 700, "total_tokens": prompt + 700}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0} | details
    usage["output_tokens_details"] = {"reasoning_tokens": 500}
    reply = {"id": "r", "object": "response", "created_at": 1, "model": model, "tools": []}
    reply |= {"tool_choice": "auto", "parallel_tool_calls": True, "output": list(output)}
    reply |= {"service_tier": tier, "usage": usage}
    Response.model_validate(reply)
    read = ResponsesAPIResponse(**reply)
    cost = litellm.completion_cost(read, model=model, service_tier=tier, call_type="responses")
    show("responses", reply, cost)


def embedding(model):
    usage = {"prompt_tokens": 8000, "total_tokens": 8000}
    reply = {"object": "list", "data": [], "model": model, "usage": usage}
    CreateEmbeddingResponse.model_validate(reply)
    show("embeddings", reply, sum(litellm.cost_per_token(model, prompt_tokens=8000)))


def anthropic_replies():
    lifetimes = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 7000}
    uncached = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    rounds = [
        {"type": "compaction", "input_tokens": 80_000, "output_tokens": 3500} | uncached,
        {"type": "message", "input_tokens": 1200, "output_tokens": 800} | uncached,
    ]
    for model in ("claude-opus-5-5", "claude-sonnet-4-6", "claude-haiku-5-5", "claude-fable-5-1"):
        message(model)
        message(model, cache_read_input_tokens=60_000, cache_creation_input_tokens=9000)
        message(model, cache_creation_input_tokens=9000, cache_creation=lifetimes)
        message(model, cache_read_input_tokens=400_000, output_tokens=20_000)
        message(model, iterations=rounds)
        message(model, inference_geo="us")
        message(model, server_tool_use={"web_search_requests": 3, "web_fetch_requests": 2})
    message("claude-opus-5", speed="fast", cache_read_input_tokens=60_000)
    message("claude-haiku-4-5-20251001", service_tier="priority")


def openai_replies():
    search = {"id": "s", "type": "web_search_call", "status": "completed"}
    search["action"] = {"type": "search", "query": "q"}
    lifetimes = {"ttl_12h_tokens": 3000, "ttl_30m_tokens": 1000}
    for model in ("gpt-6-sol", "gpt-6-astra", "gpt-5.6-luna"):
        chat(model, cached_tokens=3000, cache_write_tokens=4000)
        response(model, cache_write_tokens=4000, cache_write_tokens_details=lifetimes)
        response(model, 300_000, cached_tokens=200_000)
        response(model, 300_000, "priority")
        response(model, tier="flex", cached_tokens=3000)
        response(model, output=[search, search])
    for model in ("gpt-5.5", "gpt-5.4-mini", "gpt-4o", "gpt-4.1-2025-04-14"):
        chat(model, written={"reasoning_tokens": 600})
        chat(model, tier="priority", cached_tokens=3000)
    response("gpt-6.2-astra", tier="ultrafast")
    response("gpt-5.4-pro")
    chat("gpt-audio", audio_tokens=4000, written={"audio_tokens": 300})
    embedding("text-embedding-3-small")
    embedding("text-embedding-3-large")


anthropic_replies()
openai_replies()
