"""Passes if the ledger has the order refunded in full. What the model said counts for nothing."""

import json
import os
import sys
from pathlib import Path

order = json.loads(Path(os.environ["STOCKADE_INPUT"]).read_text(encoding="utf-8"))["order"]
price = json.loads(Path("orders.json").read_text(encoding="utf-8"))[order]["cents"]
refunds = map(json.loads, Path("refunds.jsonl").read_text(encoding="utf-8").splitlines())
refunded = sum(refund["cents"] for refund in refunds if refund["order"] == order)
if refunded != price:
    sys.exit(f"The ledger has {refunded} of {price} cents refunded on {order}.")
