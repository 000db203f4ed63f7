"""The sandbox "stockade" of Inspect AI, which finds it by the package's entry point."""

from .provider import StockadeSandbox

__all__ = ["StockadeSandbox"]
