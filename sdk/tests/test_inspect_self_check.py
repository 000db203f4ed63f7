"""Inspect's own checks of a provider, all of them."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from stockade.inspect import StockadeSandbox


@pytest.fixture
async def sandbox_env(debian, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(f"files.image = '{debian}'")
    made = await StockadeSandbox.sample_init("self-check", str(policy), {})
    yield made["default"]
    await StockadeSandbox.sample_cleanup("self-check", str(policy), made, False)
