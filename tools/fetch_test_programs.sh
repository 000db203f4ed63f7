#!/bin/bash
# Fetches the servers, clients and agents that Stockade is tested with, into .cache/programs.
# Nothing is installed: Debian's nginx, Squid and tinyproxy would each start a service.
set -euo pipefail
cd "$(dirname "$0")/.."

kept=.cache/programs
version=$(sha256sum <"$0")
[[ $(cat "$kept/version" 2>/dev/null) != "$version" ]] || exit 0
echo "Fetching the programs that the tests use" >&2
rm -rf "$kept"
mkdir -p "$kept"
cd "$kept"

((EUID != 0)) || apt-get update -qq
apt-get download -qq -o APT::Sandbox::User=root nginx squid tinyproxy-bin docker-registry
for package in *.deb; do dpkg-deb -x "$package" debian; done
rm ./*.deb

/usr/bin/python3 -m pip install -q --root-user-action=ignore --target python \
  openai==3.76.1 anthropic==2.25.0 asyncssh==2.24.1 websockets==17.4
/usr/bin/python3 -m pip install -q --root-user-action=ignore --no-compile --target mini \
  mini-swe-agent==2.4.6
npm install --silent --prefix agents \
  @openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5
npm install --silent --prefix mcp @modelcontextprotocol/server-filesystem@2026.8.31 \
  @modelcontextprotocol/sdk@1.32.3 puppeteer-core@24.10.0
echo "$version" >version
