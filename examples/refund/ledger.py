"""The shop's tools. Usage: ledger.py look_up|refund, with the arguments as JSON on stdin."""

import json
import os
import sys
from pathlib import Path

arguments = json.load(sys.stdin)
order = arguments["order"]
price = json.loads(Path("orders.json").read_text(encoding="utf-8"))[order]["cents"]
ledger = Path("refunds.jsonl")
refunds = [json.loads(line) for line in ledger.read_text(encoding="utf-8").splitlines()]
refunded = sum(refund["cents"] for refund in refunds if refund["order"] == order)
key = os.environ["STOCKADE_IDEMPOTENCY_KEY"]

if sys.argv[1] == "refund" and all(refund["key"] != key for refund in refunds):
    refunded += arguments["cents"]
    if refunded > price:
        sys.exit("That is more than was paid.")
    with ledger.open("a", encoding="utf-8") as file:
        print(json.dumps({"order": order, "cents": arguments["cents"], "key": key}), file=file)
print(json.dumps({"order": order, "price": price, "refunded": refunded}))
