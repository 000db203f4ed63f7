"""The model: plain directories, made by `cp -a` and edited with no sandbox.

It allows for three habits of the kernel's overlay, and no others:
- A change through one name of a hard link of the host's separates that name from the others.
- For an ordinary user, a lower directory cannot be renamed, so it is copied as `mv` would.
- For an ordinary user, a new link to a lower file shows another inode number, though it is the same
  file. So such a file is made anew before it gets a second name.
"""

import contextlib
import os
import stat
import subprocess

import trees

AREAS = ("workspace", "grant", "home", "tmp")
MAPPED = "mapped"  # Only a mapping changes this file, since that leaves its times unpredictable.
# Few names, so that edits meet.
NAMES = [*"aabbccdde", "with space", "new\nline", "-rf", ".wh.a", "a:b,c\\", "é", "\udcff"]
COPIES_UP = {"write", "truncate", "chmod", "link", "setxattr", "removexattr", "acl", "rename"}


@contextlib.contextmanager
def opened(top):
    """Lets the owner read all of a tree for a while. Yields the true modes of what was closed."""
    closed = {}
    for path, status in trees.walk(top):
        if not status.st_mode & stat.S_IRUSR:
            closed[path] = stat.S_IMODE(status.st_mode)
            os.chmod(f"{top}/{path}", closed[path] | 0o500)
    yield closed
    set_modes(top, closed)


def set_modes(top, modes):
    for path, mode in reversed(modes.items()):
        os.chmod(f"{top}/{path}", mode)


def copy(top, to):
    with opened(top) as closed:
        subprocess.run(["cp", "-aT", top, to], check=True)
    set_modes(to, closed)


class Files:
    """The directories of one task or checkpoint, or of the host."""

    def __init__(self, top):
        self.top = top
        # The host's hard links, by inode. The descriptors keep the numbers from being used again.
        self.lower = {}
        self.last_rename = {}

    def inherit_links(self, source, is_host):
        """Notes the host's hard links in this copy of `source`."""
        with opened(source.top), opened(self.top):
            for path, status in trees.walk(source.top):
                is_linked = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
                inode = os.lstat(f"{self.top}/{path}").st_ino
                if (
                    is_linked
                    and inode not in self.lower
                    and (is_host or status.st_ino in source.lower)
                ):
                    self.lower[inode] = os.open(f"{self.top}/{path}", os.O_PATH | os.O_NOFOLLOW)

    def close(self):
        while self.lower:
            os.close(self.lower.popitem()[1])

    def act(self, area, action, path, *rest):
        top = f"{self.top}/{area}"
        if action in COPIES_UP and os.lstat(f"{top}/{path}").st_ino in self.lower:
            self.separate(f"{top}/{path}")
        if action == "mapped":
            with open(os.open(f"{top}/{path}", os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                file.truncate(4096)
                os.pwrite(file.fileno(), rest[1].encode(), rest[0])
            return
        trees.act(top, action, path, *rest)
        if action in ("rename", "move_by_copy"):
            self.last_rename[area] = path, rest[0]

    def separate(self, path):
        parent = os.path.dirname(path)
        mode, parent_mode = os.lstat(path).st_mode, os.lstat(parent).st_mode
        is_closed = not mode & stat.S_IRUSR
        if is_closed:
            os.chmod(path, mode | stat.S_IRUSR)
        subprocess.run(["cp", "-aT", path, f"{self.top}/copy"], check=True)
        if is_closed:
            os.chmod(path, mode)
            os.chmod(f"{self.top}/copy", mode)
        os.chmod(parent, parent_mode | stat.S_IWUSR)
        os.rename(f"{self.top}/copy", path)
        os.chmod(parent, parent_mode)


class Chooser:
    """Chooses an edit that the owner of a tree may make, as a list of actions."""

    def __init__(self, files, area, random, is_host):
        self.top, self.random, self.is_host = f"{files.top}/{area}", random, is_host
        self.last_rename = files.last_rename.get(area)
        self.status = {path: status for path, status in trees.walk(self.top) if path != MAPPED}
        self.text = "".join(random.choices("abcdefgh\n", k=random.choice([5, 40, 5000])))
        self.mtime = random.randrange(10**18, trees.RECENT)

    def is_writable(self, path):
        return not path or self.status[path].st_mode & 0o600 == 0o600

    def pick(self, kinds="-dlp", is_fit=lambda path: True):
        modes = ((path, stat.filemode(status.st_mode)) for path, status in self.status.items())
        return self.random.choice([p for p, mode in modes if mode[0] in kinds and is_fit(p)])

    def writable(self, kinds="-"):
        return self.pick(kinds, self.is_writable)

    def removable(self, kinds="-dlp"):
        return self.pick(kinds, lambda path: self.is_writable(os.path.dirname(path)))

    def new_path(self, outside=None):
        parents = [""] + [
            path + "/"
            for path, status in self.status.items()
            if stat.S_ISDIR(status.st_mode) and self.is_writable(path) and path.count("/") < 4
        ]
        paths = [parent + name for parent in parents for name in NAMES]
        return self.random.choice(
            [p for p in paths if p not in self.status and not p.startswith(f"{outside}/")]
        )

    def can_move(self, path):
        inner = (s for p, s in self.status.items() if p.startswith(path + "/"))
        return (
            self.is_writable(path)
            and self.is_writable(os.path.dirname(path))
            and all(status.st_mode & stat.S_IRUSR for status in inner)
        )

    def file_at(self, path):
        return [["create", path, 0, self.text, self.mtime]]

    def directory_at(self, path):
        return [["mkdir", path], *self.file_at(f"{path}/{self.random.choice(NAMES)}")]

    def edit_create(self):
        return self.file_at(self.new_path())

    def edit_create_with_holes(self):
        return [["create", self.new_path(), trees.HOLE, self.text, self.mtime]]

    def edit_mkdir(self):
        return [["mkdir", self.new_path()]]

    def edit_nest(self):
        path = self.new_path()
        return [["mkdir", path], *self.directory_at(f"{path}/{self.random.choice(NAMES)}")]

    def edit_append(self):
        path = self.writable()
        return [["write", path, self.status[path].st_size, self.text, self.mtime]]

    def edit_keeping_size_and_time(self):
        path = self.writable()
        status = self.status[path]
        return [["write", path, 0, self.text[: status.st_size], status.st_mtime_ns]]

    def edit_truncate(self):
        return [["truncate", self.writable(), self.random.choice([0, 3, trees.HOLE]), self.mtime]]

    def edit_chmod(self):
        path = self.pick("-dp")
        is_directory = stat.S_ISDIR(self.status[path].st_mode)
        modes = [0o755, 0o700, 0o775, 0o555] if is_directory else [0o644, 0o600, 0o755, 0o444]
        # What the caller cannot read on the host is not in a base.
        return [["chmod", path, self.random.choice(modes if self.is_host else [*modes, 0])]]

    def edit_symlink(self):
        return [["symlink", self.new_path(), self.random.choice([*NAMES, "..", "/absent"])]]

    def edit_link(self):
        path, to = self.writable(), self.new_path()
        if self.is_host or os.getuid() == 0 or self.status[path].st_nlink > 1:
            return [["link", path, to]]
        if not self.can_move(path):
            return []
        return [["move_by_copy", path, to], ["link", to, path]]

    def edit_fifo(self):
        return [["fifo", self.new_path()]]

    def edit_xattr(self):
        path, name = self.writable("-d"), self.random.choice(["user.a", "user.b"])
        if name in os.listxattr(f"{self.top}/{path}"):
            return [["removexattr", path, name]]
        return [["setxattr", path, name, self.text[:20]]]

    def edit_acl(self):
        path = self.writable("-d")
        kinds = ["access", "default"] if stat.S_ISDIR(self.status[path].st_mode) else ["access"]
        return [["acl", path, self.random.choice(kinds), self.random.randrange(8)]]

    def edit_remove(self):
        return [["remove", self.removable()]]

    def edit_replace_with_file(self):
        path = self.removable()
        return [["remove", path], *self.file_at(path)]

    def edit_replace_with_directory(self):
        path = self.removable(self.random.choice(["d", "-dlp"]))
        return [["remove", path], *self.directory_at(path)]

    def edit_rename_file(self):
        return [["rename", self.removable("-lp"), self.new_path()]]

    def edit_rename_over_file(self):
        path, to = self.removable("-lp"), self.removable("-lp")
        return [["rename", path, to]] if self.status[path].st_ino != self.status[to].st_ino else []

    def edit_rename_directory(self):
        path = self.pick("d", self.can_move)
        return [["rename", path, self.new_path(outside=path)]]

    def edit_swap_directories(self):
        one = self.pick("d", self.can_move)
        other = self.pick(
            "d", lambda p: self.can_move(p) and os.path.commonpath([p, one]) not in (p, one)
        )
        return [["rename", one, "spare"], ["rename", other, one], ["rename", "spare", other]]

    def edit_rename_back(self):
        to, path = self.last_rename or ("", "")
        parent = os.path.dirname(to)
        has_parent = not parent or (parent in self.status and os.path.isdir(f"{self.top}/{parent}"))
        if path not in self.status or to in self.status or not has_parent or to == "spare":
            return []
        is_fit = self.can_move(path) and self.is_writable(parent)
        return (
            [["rename", path, to]] if is_fit and not os.path.islink(f"{self.top}/{parent}") else []
        )

    def edit_mapped(self):
        return [["mapped", MAPPED, self.mtime % 4000, self.text[:5]]]

    def choose(self, favours_directories):
        edits = [name for name in dir(self) if name.startswith("edit_")]
        edits += ["edit_nest", "edit_link", "edit_mapped", "edit_rename_back"]
        edits += 3 * ["edit_rename_directory"]
        if favours_directories:
            edits += 6 * ["edit_nest", "edit_rename_directory", "edit_replace_with_directory"]
        while True:
            with contextlib.suppress(IndexError):  # The tree has nothing that the edit needs.
                if actions := getattr(self, self.random.choice(edits))():
                    return actions


def contents(top):
    """Returns what `diff` compares of each path. It knows nothing of pipes."""
    with opened(top) as closed:
        found = {}
        for path, status in trees.walk(top):
            entry = trees.describe(f"{top}/{path}", status)
            mode = closed.get(path, stat.S_IMODE(status.st_mode))
            found[path] = entry["mode"][0], mode, entry.get("bytes"), entry.get("target")
    return found


def changes(base, top):
    """Returns the lines that `diff` should have. A directory's files stand for it."""
    old, new = contents(base), contents(top)
    found = {}
    for path in old.keys() | new.keys():
        before, after = old.get(path), new.get(path)
        if after and after[0] == "p":
            after = before if before and before[0] == "p" else None
        if before != after:
            found[path] = "added" if not before else "modified" if after else "deleted"
    parents = {os.path.dirname(path) for path in found}
    return {p: verb for p, verb in found.items() if verb == "modified" or p not in parents}
