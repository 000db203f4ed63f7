#!/bin/bash
# Runs the examples of one page of the manual in order, in a mount namespace of its own, and fails
# if any command does. The reader's own programs and servers are stand-ins; Stockade is not.
# Usage, in an empty directory: reader.sh PAGE
# shellcheck disable=SC2016,SC2317 # Stand-ins expand their own words; set-ups are called by name.
set -euo pipefail
sources=$(cd "$(dirname "$0")/../.." && pwd)
page=$sources/$1

stand_in() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

make_stand_ins() {
  for place in /run /srv /tmp /dev/shm; do mount -t tmpfs none "$place"; done
  mkdir -p data out customers "$STOCKADE_HOME" /srv/project
  printf 'all:\n\ttouch out/built; sleep 4\ntest:\n\ttrue\n' | tee Makefile >/srv/project/Makefile
  touch .env customers/list
  for name in fix long build sync install analyse unknown; do stand_in "$name.sh" "echo >>$name.log"; done
  stand_in ~/.cargo/bin/cargo true
  for name in codex claude; do stand_in ~/bin/$name 'echo >>repaired'; done
  stand_in dev "grep -q \"^  \$1)\" $sources/dev" # Only that the command exists.
  printf 'input,expected\none,done\ntwo,other\n' >cases.csv
  printf '{"input": "one", "expected": "done"}\n{"input": "two", "expected": "other"}\n' >cases.jsonl
  printf '[providers.local]\napi = "openai"\nbase_url = "http://localhost:11434/v1"\n%s\n' \
    'models.small = { input = 0.1, output = 0.1 }' >"$STOCKADE_HOME/config.toml"
  export PATH=~/.cargo/bin:$PATH:~/bin OPENAI_API_KEY=dummy-key-0123456789 ANTHROPIC_API_KEY=dummy-key-9876543210
}

with_harnesses() { for path in "$@"; do stockade init --quiet "$path"; done; }

with_image() {
  mkdir -p /tmp/root/bin
  cp /bin/busybox /tmp/root/bin/sh
  stand_in /tmp/root/bin/apt-get 'printf "#!/bin/sh\n" >/bin/make; chmod +x /bin/make'
  tar -C /tmp/root -cf root.tar .
}

# What each page takes its reader to have.
before_README() {
  with_harnesses ~/harnesses/repair
  with_image && stockade image import root.tar debian
}
before_audit() { for name in old new; do stockade run --name $name -- ./fix.sh; done; }
before_changes() { stockade run -- ./fix.sh; }
after_guides() { stockade eval ~/solver cases.csv --json | jq -e '.versions[0].passed == 1'; }
before_formats() { stockade run -- ./fix.sh; }
before_git() { git init -q && stockade run -- git -c user.name=a -c user.email=a@example.org commit --allow-empty -m Fix; }
before_harnesses() { mkdir project && cp Makefile project; }
before_measuring() { with_harnesses repair repair-cheap; }
before_improving() {
  with_harnesses repair
  echo '[{"op": "replace", "path": "/agent/instructions", "value": "Be brief."}]' >change.json
}
before_network() {
  echo '{"name": "a", "version": "1.0.0", "scripts": {"test": "true"}}' >package.json
  echo '{"name": "a", "version": "1.0.0", "lockfileVersion": 3, "packages": {}}' >package-lock.json
  printf 'audit=false\nupdate-notifier=false\n' >.npmrc
  printf '[network]\nallow = ["api.example.org"]\n' >ci.toml
}
before_python() { with_harnesses harnesses/repair; }
before_tasks() {
  stand_in agent.sh 'for n in 1 2 3; do echo $n >step; curl -fsS $OPENAI_BASE_URL/chat/completions \
    -d "{\"model\": \"small\", \"messages\": [{\"content\": \"Go on.\"}]}"; done'
}
before_migrating() { with_image && stand_in ~/bin/docker 'cat root.tar'; }
before_images() {
  with_image
  export SSL_CERT_FILE=/tmp/site.pem
  openssl req -x509 -newkey ed25519 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1 \
    -keyout /tmp/site.key -out $SSL_CERT_FILE
  echo '{version: 0.1, log: {level: error}, storage: {inmemory: {}},
    http: {addr: "127.0.0.1:5000", tls: {certificate: /tmp/site.pem, key: /tmp/site.key}}}' >/tmp/registry.yml
  "$sources/.cache/programs/debian/usr/bin/docker-registry" serve /tmp/registry.yml >/dev/null &
  curl -fsS --retry 8 --retry-all-errors https://127.0.0.1:5000/v2/
  skopeo copy -q tarball:root.tar docker://127.0.0.1:5000/debian:12
  mkdir -p ~/.config/containers
  printf '[[registry]]\nprefix = "registry.example.org"\nlocation = "127.0.0.1:5000"\n' >~/.config/containers/registries.conf
}

# The page's shell blocks, the commands of its transcripts, and its Python blocks. A command that
# fails before && must fail the page too.
examples() {
  awk -v python="$sources/.cache/python/bin/python" '
    /^```/ && kind { if (kind == "python") print "END"; kind = ""; next }
    /^```/ { kind = substr($0, 4); if (kind == "python") print python " - <<\"END\""; next }
    kind == "sh" { sub(/=\.\.\.$/, "=dummy-key-0123456789"); if (!/sh -c/) gsub(/ && /, "; "); print }
    kind == "console" && sub(/^\$ /, "") || kind == "python"' "$page"
}

finish() {
  stockade ps --json | jq -r '.tasks[].id' | xargs -r stockade cancel --quiet
  jobs -p | xargs -r kill
  wait
}

make_stand_ins
trap finish EXIT
mkfifo /tmp/ready
python3 -B "$sources/tests/servers/obliging.py" >/tmp/ready &
read -r _ </tmp/ready
name=$(basename "$page" .md)
if declare -F "before_$name" >/dev/null; then "before_$name"; fi
examples >/tmp/examples
test -s /tmp/examples
set -x
# shellcheck source=/dev/null
source /tmp/examples
if declare -F "after_$name" >/dev/null; then "after_$name"; fi
