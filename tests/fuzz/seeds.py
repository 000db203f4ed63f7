"""Writes well-formed inputs for each parser to DIRECTORY/TARGET/. Usage: seeds.py DIRECTORY"""

import contextlib
import gzip
import io
import json
import platform
import ssl
import sys
import tarfile
from pathlib import Path

SOURCES = Path(__file__).parents[2]


def files(pattern):
    return [path.read_bytes() for path in sorted(SOURCES.glob(pattern))]


def stored(name):
    with tarfile.open(SOURCES / "tests/fixtures/format-1.tar.gz") as tar:
        return [tar.extractfile(entry).read() for entry in tar if entry.name.endswith(name)]


def hello():
    sent = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
        ssl.MemoryBIO(), sent, False, "a.test"
    )
    with contextlib.suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return sent.read()


def layer(form):
    made = io.BytesIO()
    with tarfile.open(fileobj=made, mode="w", format=form) as tar:
        for name, kind, target in [
            ("d", tarfile.DIRTYPE, ""),
            ("d/é", tarfile.REGTYPE, ""),
            ("s", tarfile.SYMTYPE, "d"),
            ("h", tarfile.LNKTYPE, "d/é"),
            ("c", tarfile.CHRTYPE, ""),
        ]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, target, 0o4755
            tar.addfile(entry)
    return made.getvalue().rstrip(b"\0") + bytes(512)


def events(*documents):
    return "\x20" + "".join(f"event: e\ndata: {json.dumps(each)}\n\n" for each in documents)


def push(*lines):
    return "\x10" + "".join(f"{len(line) + 4:04x}{line}" for line in lines) + "0000PACK"


def frames(*each):
    """Each is a type, flags, a stream and a payload."""
    return b"".join(
        len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload
        for kind, flags, stream, payload in each
    )


def fields(*pairs):
    return b"".join(bytes([0, len(name), *name, len(value), *value]) for name, value in pairs)


def image(*documents):
    config = {"os": "linux", "architecture": ARCHITECTURE, "config": {"User": "a:b"}}
    config |= {"rootfs": {"diff_ids": [f"sha256:@{len(documents) + 1}"]}}
    config |= {"accounts": "a:x:5:5::/h:/bin/sh\nb:x:6:\n"}
    return "\f".join([*map(json.dumps, [*documents, config]), "\0" * 1024])


def request(line, body=None):
    text = json.dumps(body) if body else ""
    return f"{line} HTTP/1.1\r\nHost: a.test\r\nContent-Length: {len(text)}\r\n\r\n{text}"


ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
POLICY = """credentials = ["a"]
limits = {time = "1h30m", memory = "512 MiB", cpus = 1.5, cost = 2.5, tokens = 9, upload = "none"}
files = {workspace = "a:/b", read = ["~/c:~/d"], volumes = ["v:/v"], create."/f" = "g"}
[network]
allow = ["*.A.test:1-9", "10.0.0.0/8", "[fe80::1]:80", "localhost:5"]
hosts."b.test" = "::1"
publish = ["1:2"]
rules = [{host = "a.test", methods = ["GET"], paths = ["/a/**"]}]
"""
USAGE = {"prompt_tokens": 3, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}}
TOKENS = {"input_tokens": 3, "output_tokens": 1, "cache_creation_input_tokens": 1}
CHAT = {"model": "m", "stream": True, "n": 2, "max_tokens": 9, "messages": [{"content": [{}]}]}
AGENTS, CHECKS = files("examples/*/agent.toml"), files("examples/*/acceptance.toml")
QUESTION = b"id\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"
ASKED = fields(
    (b":method", b"POST"), (b":scheme", b"https"), (b":path", b"/"), (b"host", b"a.test")
)
BODY = [(0, 0, 1, b"ab"), (8, 0, 0, b"\0\0\0\1"), (1, 5, 1, fields((b"t", b"v")))]
PINGS = [(6, 0, 0, bytes(8))] * 4  # The peer stays long enough to be answered.
CALL = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
SEEDS = {
    "policy": [POLICY, *files("policies/shipped/*.toml")],
    "harness": [b"\f".join(pair) for pair in zip(AGENTS, CHECKS, strict=True)],
    "edit": [a + b"\f" + b for group in (AGENTS, CHECKS) for a in group for b in group],
    "dataset": ['\ufeffid;input\r\n1;"a\r\n""b"""\r\n;\r\n', "sep=,\ninput\nx", '{"input": [1]}\n'],
    "control": [
        '{"type": "run", "at": [0, 2, 4], "part": [["a", "b", ""]]}',
        '{"type": "run", "at": [0, 6, 2, 0], "part": [[[0, 0, 0, 0, 0, 0, 0, 0]], 80]}',
        '{"type": "run", "at": [6, 0], "part": 7}',
        '{"type": "exec", "command": ["a"], "environment": [], "user": "", "cwd": "", "time": ""}',
        *(b'{"type": "ended", "result": %s}' % one for one in stored("result.json")),
    ],
    "monitor": [
        '{"type": "start", "at": [11], "part": "job"}',
        '{"type": "start", "at": [0, 2, 4], "part": [["a", "b", ""]]}',
        '{"type": "hello", "version": "", "store": "", "home": "", "signing_key": "", "umask": 1}',
        '{"type": "reach", "store": "00", "id": "0123456789ab", "wants_journal": true}',
        '{"type": "open", "0": "tasks/0123456789ab", "1": 0}',
        '{"type": "make_checkpoint", "0": "a", "1": 2, "2": true, "3": ["a.test"]}',
        '{"type": "collect_garbage", "0": [1, null], "1": false}',
        '{"type": "writes", "file": [[0, "a/b", {"type": "file", "mode": 420, "sha256": ""}, 2]]}',
        '{"type": "baseline", "file": {"path": "a", "applied": null, "replaceable": []}}',
        '{"type": "baseline", "file": {"path": "a", "merge": {"taken": true, "conflict": ""}}}',
    ],
    "dns": [QUESTION],
    "hello": [hello(), "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "SSH-2.0-x\r\n"],
    "http": [
        "\x09POST /a?b HTTP/1.1\r\nHost: a.test:80\r\nExpect: 100-continue\r\n"
        "Transfer-Encoding: chunked\r\n\r\n3;x\r\nabc\r\n0\r\nT: v\r\n\r\n",
        "\x7fGET / HTTP/1.1\r\nHost: [::1]\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        "\x02HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close, x\r\n\r\nab",
    ],
    "push": [push(f"shallow {'1' * 40}", f"{'0' * 40} {'1' * 40} refs/heads/a\0side-band\n")],
    "provider": [
        events({"model": "m", "choices": [], "usage": USAGE}) + "data: [DONE]\n\n",
        events({"type": "response.completed", "response": {"usage": TOKENS}}),
        events(
            {"type": "message_start", "message": {"usage": TOKENS}},
            {"type": "message_delta", "usage": TOKENS},
        ),
        *(chr(kind) + json.dumps(CHAT | {"usage": USAGE}) for kind in range(4)),
    ],
    "http2": [
        b"\x10PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + frames((4, 0, 0, b""), (1, 4, 1, ASKED), *BODY, *PINGS),
        b"\x08" + frames((4, 0, 0, b""), (1, 4, 1, fields((b":status", b"200"))), *BODY, *PINGS),
    ],
    "scrubber": ["abab\fbaa\f\1xababaab*aabab", "sk-one\fone-two\f\4a sk-one-two sk-on"],
    "adapter": [
        events({"choices": [{"delta": {"content": "a", "tool_calls": [CALL]}}], "usage": USAGE}),
        events(
            {"type": "message_start", "message": {"usage": TOKENS}},
            {"type": "content_block_start", "content_block": USE},
            {"type": "content_block_delta", "delta": {"partial_json": "{}"}},
            {"type": "content_block_stop"},
            {"type": "message_delta", "delta": {"stop_reason": "refusal"}},
        ),
        json.dumps({"choices": [{"message": {"tool_calls": [CALL]}}], "content": [USE]}),
    ],
    "front": [
        request("GET /v1/tasks?limit=1"),
        request("GET /v1/tasks/a%20b/events"),
        request("POST /v1/tasks", {"command": ["a"], "policy": {"limits": {"time": "1s"}}}),
        "PUT /v1/a HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    ],
    "manifest": [
        image([{"Config": "blobs/sha256/@1", "RepoTags": ["a"], "Layers": ["blobs/sha256/@2"]}]),
        image(
            {"manifests": [{"digest": "sha256:@1", "annotations": {}}]},
            {"config": {"digest": "sha256:@2"}, "layers": [{"digest": "sha256:@3"}]},
        ),
    ],
    "dockerfile": [
        "# escape=\\\nARG B=a:1\nFROM $B AS one\nARG A\n"
        'ENV X="${A:-x}" Y=${A/a/b} \\\n Z=${A##*a}\n'
        "RUN --mount=type=cache,target=/c,uid=1 <<-EOF\n\techo\n\tEOF\nEXPOSE 80-82/udp\n",
        'FROM a\nONBUILD COPY a b\nFROM scratch\nCOPY --from=0 --chmod=u+x ["a", "b/"]\n'
        "HEALTHCHECK --interval=1m2s CMD true\nCOPY <<A /b\n$X\nA\nWORKDIR ../a\nCMD a\n",
    ],
    "compose": [
        "x-a: &a {image: a, mem_limit: 1gb}\nservices:\n  a:\n    <<: *a\n"
        "    ports: ['1-2:3-4/tcp']\n    volumes: ['./a:/b:ro']\n    command: a 'b $A ${B:-c}'\n",
        "include: [b.yaml]\nservices:\n  a: {extends: {file: b.yaml, service: b}, env_file: e,\n"
        "    depends_on: [b], healthcheck: {test: a, interval: 1s}, extra_hosts: ['a:::1']}\n"
        '\fservices: {b: {build: ., privileged: false}}\n\fexport A=1\nB="a\\n$A" # c\n',
    ],
    "journal": [*stored("journal.jsonl"), *stored("edit.stockade")],
    "layer": [layer(tarfile.PAX_FORMAT), gzip.compress(layer(tarfile.GNU_FORMAT), mtime=0)],
}

for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed if isinstance(seed, bytes) else seed.encode())
