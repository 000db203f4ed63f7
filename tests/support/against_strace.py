"""Usage: against_strace.py LOG AUDIT. Prints what the audit lacks, then two counts."""

import json
import re
import stat
import sys
from pathlib import Path

audit = json.loads(Path(sys.argv[2]).read_text())
files = {entry["path"]: set(entry["access"]) for entry in audit["files"]}
programs = [entry["argv"] for entry in audit["programs"]]
seen_files, seen_programs = set(), 0


def text(escaped):
    return bytes.fromhex(escaped.replace("\\x", "")).decode()


def is_audited(path):
    is_special = Path(path).exists() and stat.S_IFMT(Path(path).stat().st_mode) not in (
        stat.S_IFREG,
        stat.S_IFDIR,
    )
    is_watched = any(Path(path).is_relative_to(top) for top in audit["watched"] or ["/"])
    return is_watched and not is_special and not re.match(r"/proc/\d", path)


def is_brand_new(path):
    """Without root, a read in a directory that has no watch yet is listed only as a write."""
    made = (path, str(Path(path).parent))
    return bool(audit["watched"]) and all("write" in files.get(name, ()) for name in made)


for log in Path(sys.argv[1]).iterdir():
    for line in log.read_text().splitlines():
        if opened := re.match(r"(open\w*|creat)\(.* = \d+<([\\x0-9a-f]+)>", line):
            path = text(opened[2])
            access = "read" if "O_RDONLY" in line else "write"
            if is_audited(path) and "O_PATH" not in line:
                seen_files.add(path)
                # A file that is renamed while open is closed under its new name.
                if not {access, "delete"} & files.get(path, set()) and not is_brand_new(path):
                    print("lacks", access, path)
        elif started := re.match(r"execve\(.*?\[(.*?)\], .* = 0$", line):
            argv = [text(word) for word in re.findall(r'"(.*?)"', started[1])]
            seen_programs += 1
            if argv in programs:
                programs.remove(argv)
            else:
                print("lacks", argv)
print(len(seen_files), seen_programs)
