"""An OAuth server, and the subscriptions' APIs that take its tokens.

It answers at OpenAI's and Anthropic's own paths. A refresh token works once, and a refresh ends the
access token before it. The file `lifetime` gives a token's seconds.
"""

import base64
import hashlib
import json
import secrets
import threading
import time
from urllib.parse import parse_qsl, urlencode

HOSTS = {"auth.openai.com", "chatgpt.com", "platform.claude.com", "api.anthropic.com"}
ACCOUNT = "account-7"
PASTED = "pasted"  # Stands for the code that Anthropic's page shows.
LOCK = threading.Lock()
challenges = {}
refresh_tokens = {}
expiries = {}


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def new_tokens(directory):
    file = directory / "lifetime"
    lifetime = int(file.read_text()) if file.exists() else 3600
    claims = {"https://api.openai.com/auth": {"chatgpt_account_id": ACCOUNT}}
    access = f"dummy-access.{encoded(json.dumps(claims).encode())}.{secrets.token_hex(8)}"
    refresh = f"dummy-refresh-{secrets.token_hex(8)}"
    expiries[access] = time.time() + lifetime
    refresh_tokens[refresh] = access
    return {
        "token_type": "Bearer",
        "access_token": access,
        "refresh_token": refresh,
        "expires_in": lifetime,
        "scope": "user:inference user:profile",
    }


def authorize(site, asked):
    code = secrets.token_hex(8)
    challenges[code] = asked["code_challenge"]
    answer = urlencode({"code": code, "state": asked["state"]})
    site.reply(b"", 302, Location=f"{asked['redirect_uri']}?{answer}")


def token(site, body, directory):
    asked = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
    with LOCK:
        if asked["grant_type"] == "refresh_token":
            earlier = refresh_tokens.pop(asked["refresh_token"], None)
            is_good = expiries.pop(earlier, None) is not None
        else:
            proof = encoded(hashlib.sha256(asked["code_verifier"].encode()).digest())
            is_good = asked["code"] == PASTED or challenges.pop(asked["code"], None) == proof
        answer = new_tokens(directory) if is_good else {"error": "invalid_grant"}
        with (directory / "grants").open("a") as log:
            log.write(f"{asked['grant_type']} {is_good}\n")
    site.reply(
        json.dumps(answer).encode(), 200 if is_good else 400, Content_Type="application/json"
    )


def has_live_token(site):
    given = (site.headers["Authorization"] or "").removeprefix("Bearer ")
    return expiries.get(given, 0) > time.time()


def serve(site, path, query, body, directory):
    """Returns False if the request is not one of these."""
    host = site.headers["Host"]
    if path.endswith("/oauth/authorize"):
        authorize(site, dict(parse_qsl(query)))
    elif path.endswith("/oauth/token"):
        token(site, body, directory)
    elif host not in HOSTS and path != "/me":
        return False
    elif not has_live_token(site):
        error = {"type": "error", "error": {"type": "authentication_error", "message": "expired"}}
        site.reply(json.dumps(error).encode(), 401, Content_Type="application/json")
    elif path == "/backend-api/codex/responses":
        request = json.loads(body)
        if site.headers["ChatGPT-Account-ID"] != ACCOUNT or "max_output_tokens" in request:
            site.reply(b'{"detail": "Unsupported request"}', 400)
        else:
            site.model("/v1/responses", request)
    elif path == "/v1/messages":
        site.model(path, json.loads(body))
    else:
        profile = {
            "account": {"uuid": ACCOUNT, "email": "user@example.org"},
            "organization": {"uuid": "organization-7", "organization_type": "claude_max"},
        }
        site.reply(json.dumps(profile).encode(), Content_Type="application/json")
    return True
