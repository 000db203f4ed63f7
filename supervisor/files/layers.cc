#include "supervisor/files/layers.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/path.h"

namespace stockade::supervisor {
namespace {

void copy_attributes(int fd, const struct stat& model, Owner owner) {
  const std::array<timespec, 2> times = {model.st_atim, model.st_mtim};
  const mode_t bits = S_ISDIR(model.st_mode) ? 01777 : 0777;
  check(fchown(fd, owner.uid, owner.gid), "give a file to the task");
  check(fchmod(fd, model.st_mode & bits), "set a file's mode");
  check(futimens(fd, times.data()), "set a file's times");
}

// The directories of a mask lend their modes to the overlay, so each must look like its original.
// The task owns them, and must not be able to list one that the caller cannot.
Fd mirror_directory(int mask, int source, const std::string& path, Owner owner,
                    const Caller& caller) {
  try {
    return open_beneath(mask, path, O_RDONLY | O_DIRECTORY);
  } catch (const Error& error) {
    if (error.code() != ENOENT) throw;
  }
  const Fd parent = mirror_directory(mask, source, parent_path(path), owner, caller);
  const Fd original = open_beneath(source, path, O_PATH | O_DIRECTORY);
  struct stat model = status_of(original.get());
  const bool may_list = [&] {
    const AsCaller as_caller(caller);
    return faccessat(original.get(), "", R_OK, AT_EACCESS | AT_EMPTY_PATH) == 0;
  }();
  if (!may_list) model.st_mode &= ~0444;
  // The task's root could list its own directory, whatever the mode.
  return make_directory_like(parent.get(), base_name(path), model,
                             may_list || getuid() != 0 ? owner : Owner{0, 0});
}

class TreeCopier {
 public:
  TreeCopier(const HiddenPaths& hidden, Owner owner, const Caller& caller)
      : hidden_(hidden), owner_(owner), caller_(caller) {}

  void copy_contents(int source, int destination, const std::string& path, int depth) const {
    if (hidden_.contains(path)) return;
    check_depth(depth, path);
    for (const std::string& name : list_directory(source)) {
      const std::string child = join_path(path, name);
      if (is_hidden(hidden_, child)) continue;
      const Fd entry = open_as_caller(source, name);
      if (!entry) continue;
      const struct stat status = status_of(entry.get());
      if (is_mount_root(
              entry.get())) {  // Make only a mount point. The nested mount is a separate grant.
        if (S_ISDIR(status.st_mode)) make_directory_like(destination, name, status, owner_);
        if (S_ISREG(status.st_mode)) create_file(destination, name, "", 0644);
      } else if (S_ISREG(status.st_mode)) {
        copy_file(entry.get(), destination, name, owner_);
      } else if (S_ISLNK(status.st_mode)) {
        copy_link(entry.get(), destination, name);
      } else if (S_ISDIR(status.st_mode)) {
        const Fd copy = make_directory(destination, name, S_IRWXU);
        copy_contents(entry.get(), copy.get(), child, depth + 1);
        copy_attributes(copy.get(), status, owner_);
      }
    }
  }

 private:
  static bool is_mount_root(int entry) {
    struct statx status{};
    check(statx(entry, "", AT_EMPTY_PATH, 0, &status), "look for a mount");
    return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  }

  // Empty for what has just been removed, and for what the caller may not read.
  Fd open_as_caller(int directory, const std::string& name) const {
    const AsCaller as_caller(caller_);
    try {
      Fd entry = open_at(directory, name, O_PATH | O_NOFOLLOW);
      check(faccessat(entry.get(), "", R_OK, AT_EACCESS | AT_EMPTY_PATH), "read {}", name);
      return entry;
    } catch (const Error& error) {
      if (error.code() != ENOENT && error.code() != EACCES) throw;
      return {};
    }
  }

  void copy_link(int link, int destination, const std::string& name) const {
    check(symlinkat(read_link(link, "").c_str(), destination, name.c_str()), "copy {}", name);
    check(fchownat(destination, name.c_str(), owner_.uid, owner_.gid, AT_SYMLINK_NOFOLLOW),
          "give {} to the task", name);
  }

  const HiddenPaths& hidden_;
  Owner owner_;
  const Caller& caller_;
};

}  // namespace

Fd make_directory_like(int parent, const std::string& name, const struct stat& model, Owner owner) {
  Fd directory = make_directory(parent, name, S_IRWXU);
  copy_attributes(directory.get(), model, owner);
  return directory;
}

void fill_masks(const Masks& masks, int source, const HiddenPaths& hidden, Owner owner,
                const Caller& caller) {
  const auto white_out = [&](const std::string& path) {
    const Fd parent =
        mirror_directory(masks.whiteouts.get(), source, parent_path(path), owner, caller);
    check(mknodat(parent.get(), base_name(path).c_str(), S_IFCHR, 0), "hide {}", path);
  };
  for (const auto& [path, extent] : hidden) {
    try {
      if (path.empty()) {
        for (const std::string& name : list_directory(source)) white_out(name);
        continue;
      }
      white_out(path);
      if (extent == Hide::kContents)
        mirror_directory(masks.emptied.get(), source, path, owner, caller);
    } catch (const Error& error) {
      if (error.code() != EXDEV) throw;  // It is on another mount, which has masks of its own.
    }
  }
}

void put_substitute(int tree, const std::string& path, const std::string& text, Owner owner) {
  const Fd parent = descend(tree, parent_path(path));
  if (!parent) return;  // It is on another mount, which has masks of its own.
  const std::string name = base_name(path);
  remove_tree(parent.get(), name);
  create_file(parent.get(), name, text, 0644);
  check(fchownat(parent.get(), name.c_str(), owner.uid, owner.gid, 0), "give {} to the task", path);
}

void copy_file(int source, int parent, const std::string& name, Owner owner) {
  const Fd original = open_at(AT_FDCWD, proc_path(source), O_RDONLY);
  const Fd copy = open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  copy_bytes(original.get(), copy.get());
  copy_attributes(copy.get(), status_of(source), owner);
}

void copy_tree(int source, int destination, const HiddenPaths& hidden, Owner owner,
               const Caller& caller) {
  TreeCopier(hidden, owner, caller).copy_contents(source, destination, "", 0);
}

}  // namespace stockade::supervisor
