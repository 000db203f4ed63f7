"""An MCP server on stdio, with one tool."""

import json
import sys
from pathlib import Path

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "one", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": "one_tool", "description": "Does nothing.", "inputSchema": {"type": "object"}}
        ]
    },
}

for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "tools/list":
        Path("/tmp/asked").write_text("tools/list")
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
