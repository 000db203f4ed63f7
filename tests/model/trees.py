"""Edits and lists directory trees. The same code runs in a task and on the model's plain copies.

trees.py serve          answers one JSON request a line, until its input ends
trees.py check          prints a digest of the working directory, and then empties it
"""

import errno
import json
import mmap
import os
import socket
import stat
import struct
import subprocess
import sys
import zlib

# Every time that an edit sets is earlier than this. A later one was set by the kernel.
RECENT = 1_600_000_000 * 10**9
HOLE = 2 << 20  # When an overlay copies a file up, it fills as much as 1 MiB of a hole.
ACL_ENTRY = struct.Struct("<HHI")
ACL_VERSION = struct.pack("<I", 2)
NO_ID = 0xFFFFFFFF
mappings = {}


def write(path, flags, offset, text, mtime):
    file = os.open(path, os.O_WRONLY | flags, 0o666)
    os.pwrite(file, text.encode(), offset)
    os.close(file)
    os.utime(path, ns=(mtime, mtime))


def truncate(path, size, mtime):
    os.truncate(path, size)
    os.utime(path, ns=(mtime, mtime))


def set_acl(path, kind, rights):
    entries = [(1, 7, NO_ID), (2, rights, os.getuid()), (4, 5, NO_ID)]
    entries += [(8, rights, os.getgid()), (16, 7, NO_ID), (32, 0, NO_ID)]
    value = ACL_VERSION + b"".join(ACL_ENTRY.pack(*entry) for entry in entries)
    os.setxattr(path, f"system.posix_acl_{kind}", value)


def remove(path):
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        return os.unlink(path)
    if os.lstat(path).st_mode & 0o700 != 0o700:
        os.chmod(path, 0o700)
    for name in os.listdir(path):
        remove(f"{path}/{name}")
    os.rmdir(path)


def move_by_copy(path, to):
    subprocess.run(["cp", "-aT", path, to], check=True)
    remove(path)


def rename(path, to):
    try:
        os.rename(path, to)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        move_by_copy(path, to)
        return "copied"


def write_mapped(path, offset, text):
    """After the first write to a page, the kernel changes none of the file's times."""
    if path not in mappings:
        with open(path, "a+b") as file:
            file.truncate(4096)
            mappings[path] = mmap.mmap(file.fileno(), 4096)
    mappings[path][offset : offset + len(text)] = text.encode()


def call_model(_):
    address = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
    body = '{"model": "m", "messages": []}'
    with socket.create_connection((address[0], 80)) as connection:
        connection.sendall(
            f"POST /{address[2]}/chat/completions HTTP/1.1\r\nHost: {address[0]}\r\n"
            f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}\r\nConnection: close\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        return connection.makefile().read()


ACTIONS = {
    "create": lambda path, *rest: write(path, os.O_CREAT | os.O_EXCL, *rest),
    "write": lambda path, *rest: write(path, 0, *rest),
    "truncate": truncate,
    "chmod": os.chmod,
    "symlink": lambda path, target: os.symlink(target, path),
    "link": os.link,
    "fifo": os.mkfifo,
    "mkdir": os.mkdir,
    "setxattr": lambda path, name, text: os.setxattr(path, name, text.encode()),
    "removexattr": os.removexattr,
    "acl": set_acl,
    "remove": remove,
    "rename": rename,
    "move_by_copy": move_by_copy,
    "mapped": write_mapped,
    "call_model": call_model,
}


def act(top, action, path, *rest):
    if action in ("link", "rename", "move_by_copy"):
        rest = [f"{top}/{rest[0]}"]
    return ACTIONS[action](f"{top}/{path}", *rest)


def attribute_text(name, value):
    if not name.startswith("system.posix_acl_"):
        return value.decode("latin-1")
    own = {2: os.getuid(), 8: os.getgid()}
    return " ".join(
        f"{tag}:{rights}:{'own' if who == own.get(tag, NO_ID) else who}"
        for tag, rights, who in ACL_ENTRY.iter_unpack(value[len(ACL_VERSION) :])
    )


def describe(path, status):
    entry = {"mode": stat.filemode(status.st_mode)}
    if (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
        entry["owner"] = [status.st_uid, status.st_gid]
    if stat.S_ISLNK(status.st_mode):
        return entry | {"target": os.readlink(path)}
    if stat.S_ISREG(status.st_mode):
        entry |= {"size": status.st_size, "mtime": min(status.st_mtime_ns, RECENT)}
        entry["has_holes"] = status.st_size - status.st_blocks * 512 > HOLE // 4
    if not status.st_mode & stat.S_IRUSR:
        return entry
    for name in os.listxattr(path):
        if name.startswith(("user.", "system.posix_acl_")):
            entry[name] = attribute_text(name, os.getxattr(path, name))
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            entry["bytes"] = zlib.crc32(file.read())
    return entry


def walk(top, directory=""):
    """Yields each path with its status, or with None if it is listed but does not exist."""
    for name in sorted(os.listdir(f"{top}/{directory}")):
        path = directory + name
        try:
            status = os.lstat(f"{top}/{path}")
        except FileNotFoundError:
            yield path, None
            continue
        yield path, status
        if stat.S_ISDIR(status.st_mode) and os.lstat(f"{top}/{path}").st_mode & stat.S_IRUSR:
            yield from walk(top, path + "/")


def listing(top):
    entries, first_names = {}, {}
    for path, status in walk(top):
        entries[path] = describe(f"{top}/{path}", status) if status else {"mode": "ghost"}
        if status and not stat.S_ISDIR(status.st_mode):
            first = first_names.setdefault((status.st_dev, status.st_ino), path)
            if first != path:
                entries[path]["same_file_as"] = first
    return entries


def digest(top):
    return str(zlib.crc32(json.dumps(listing(top), sort_keys=True).encode()))


def serve():
    for line in sys.stdin:
        top, action, *rest = json.loads(line)
        top = os.path.expanduser(top)
        try:
            reply = {"result": listing(top) if action == "list" else act(top, action, *rest)}
        except (OSError, subprocess.CalledProcessError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    os.umask(0o022)
    if sys.argv[1] == "serve":
        serve()
    else:
        print(digest("."))
        for name in os.listdir("."):
            remove(name)
