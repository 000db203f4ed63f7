"""Prints policies/network/list_prices.json from two public tables, both under the MIT licence.

genai-prices dates its changes, so its rates come first. litellm adds what that lacks: the limits
on output, the regions, OpenAI's longer cache lifetime, and some models.
"""

import json
import re
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import distribution
from typing import Any

Table = dict[str, Any]

NOW = datetime.now(UTC)
TIERS = ("flex", "priority", "fast", "ultrafast")
# Each of our keys, with genai-prices' name for it and litellm's.
RATES = {
    "input": ("input_mtok", "input_cost_per_token"),
    "output": ("output_mtok", "output_cost_per_token"),
    "cached_input": ("cache_read_mtok", "cache_read_input_token_cost"),
    "cache_write": ("cache_write_mtok", "cache_creation_input_token_cost"),
    "long_cache_write": ("cache_write_1h_mtok", "cache_creation_input_token_cost_above_1hr"),
    "audio_input": ("input_audio_mtok", "input_cost_per_audio_token"),
    "audio_output": ("output_audio_mtok", "output_cost_per_audio_token"),
}


def from_litellm(row: Table) -> Table:
    price = {key: row[name] * 1e6 for key, (_, name) in RATES.items() if name in row}
    for key in ("input", "output"):
        if f"max_{key}_tokens" in row:
            price[f"max_{key}"] = row[f"max_{key}_tokens"]
    if "search_context_cost_per_query" in row:
        price["web_search"] = max(row["search_context_cost_per_query"].values()) * 1000
    for name in row:
        if found := re.fullmatch(r"(input|output)_cost_per_token_above_(\d+)k_tokens", name):
            price["long_context"] = int(found[2]) * 1000
            price[f"long_{found[1]}_factor"] = row[name] / row[RATES[found[1]][1]]
    tiers = dict(row.get("provider_specific_entry", {}))
    for name, rate in row.items():
        if name.removeprefix("input_cost_per_token_") in TIERS:
            tiers[name.rpartition("_")[2]] = rate / row["input_cost_per_token"]
        if name.startswith("regional_processing_uplift_multiplier_"):
            tiers[name.rpartition("_")[2]] = rate
    return price | {"tiers": tiers}


def base_of(rate: Any) -> float:
    return float(getattr(rate, "base", rate))


def from_genai_prices(model: Any, provider: str) -> Table:
    rates = vars(model.get_prices(NOW))
    names = {key: name for key, (name, _) in RATES.items()}
    names |= {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}
    price: Table = {
        key: base_of(rates[name]) for key, name in names.items() if rates.get(name) is not None
    }
    for key in ("input", "output"):
        for tier in getattr(rates.get(names[key]), "tiers", []):
            price["long_context"] = tier.start
            price[f"long_{key}_factor"] = float(tier.price) / price[key]
    price["tiers"] = {}
    for tier in TIERS:
        context = {"service_tier" if provider == "openai" else "speed": tier}
        rate = vars(model.get_prices(NOW, context)).get("input_mtok")
        if rate is not None and base_of(rate) != price["input"]:
            price["tiers"][tier] = base_of(rate) / price["input"]
    return price


def price_of(name: str, provider: Any, rows: dict[str, Table]) -> Table:
    # A model that litellm lacks is new, and Anthropic's newer models cost a tenth more in the US.
    unlisted = {"tiers": {"us": 1.1} if provider.id == "anthropic" else {}}
    price: Table = from_litellm(rows[name]) if name in rows else unlisted
    if model := provider.find_model(name):
        first = from_genai_prices(model, provider.id)
        if first.get("input") != rounded(price.get("input", 0)):
            price = {key: value for key, value in price.items() if key not in RATES}
        if model.context_window:
            price.setdefault("max_input", model.context_window)
        price = {"output": 0.0} | price | first | {"tiers": price["tiers"] | first["tiers"]}
    row = rows.get(name, {})
    if longer := row.get("cache_creation_input_token_cost_above_12hr"):
        price["long_cache_write"] = price["input"] * longer / row["input_cost_per_token"]
    # OpenAI's priority tier is also named fast.
    if provider.id == "openai":
        for one, other in (("priority", "fast"), ("fast", "priority")):
            if one in price["tiers"]:
                price["tiers"].setdefault(other, price["tiers"][one])
    return {key: rounded(value) for key, value in sorted(price.items()) if value != {}}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(inner) for key, inner in sorted(value.items())}
    return round(value, 6)


def prices_of(provider: Any, table: dict[str, Table]) -> dict[str, Table]:
    rows = {
        name: row
        for name, row in table.items()
        if row.get("litellm_provider") == provider.id
        and row.get("mode") in ("chat", "responses", "embedding")
    }
    # The gateway carries no request to the models of images and speech.
    others = re.compile("image|realtime|transcribe|tts|whisper|live")
    names = set(rows) | {model.id for model in provider.models if not others.search(model.id)}
    prices = {name: price_of(name, provider, rows) for name in sorted(names)}
    return {
        name: price
        for name, price in prices.items()
        if "input" in price
        and (
            (undated := re.sub(r"-20\d\d-?\d\d-?\d\d$", "", name)) == name
            or prices.get(undated) != price
        )
    }


def main() -> None:
    litellm = distribution("litellm")
    path = litellm.locate_file("litellm/model_prices_and_context_window_backup.json")
    table = json.loads(path.read_text())
    sources = [f"{name} {distribution(name).version} (MIT)" for name in ("genai-prices", "litellm")]
    parts = [f'"date": "{NOW.date()}"', f'"sources": {json.dumps(sources)}']
    for provider in import_module("genai_prices.data").providers:
        if provider.id in ("anthropic", "openai"):
            prices = prices_of(provider, table)
            lines = (f'  "{name}": {json.dumps(price)}' for name, price in prices.items())
            parts.append(f'"{provider.id}": {{\n' + ",\n".join(lines) + "\n}")
    print("{" + ",\n".join(parts) + "}")


if __name__ == "__main__":
    main()
