#include "store/files/snapshot.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <map>

#include "base/error.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/root.h"

namespace stockade::store {
namespace {

// Capabilities and most ACLs are left out, because they hold ids that a new owner would not match.
void copy_xattrs(int from, int to) {
  static std::array<char, 65536> names;
  static std::array<char, 65536> value;
  const ssize_t size = flistxattr(from, names.data(), names.size());
  if (size < 0 && errno == EOPNOTSUPP) return;
  for (const std::string_view name :
       split({names.data(), static_cast<size_t>(check(size, "list xattrs"))}, '\0')) {
    if (!name.starts_with("user.") && !name.starts_with("trusted.overlay.") &&
        !(name == "system.posix_acl_access" && is_unmapped_id(status_of(from).st_uid)))
      continue;
    const std::string key(name);
    const size_t length =
        check(fgetxattr(from, key.c_str(), value.data(), value.size()), "read an xattr");
    check(fsetxattr(to, key.c_str(), value.data(), length, 0), "copy an xattr");
  }
}

class LayerCopier {
 public:
  explicit LayerCopier(int root) : root_(root) {}

  void copy(int from, int to, const std::string& name, const std::string& path, int depth) {
    check_depth(depth - 1, path);
    const std::optional<struct stat> status = status_at(from, name);
    if (!status || link_to_earlier_copy(*status, to, name, path)) return;
    const mode_t mode = status->st_mode;
    if (S_ISDIR(mode) || S_ISREG(mode)) {
      const Fd handle = open_beneath(from, name, O_PATH | O_NOFOLLOW);
      if ((status_of(handle.get()).st_mode & S_IFMT) != (mode & S_IFMT))
        throw Error(ErrorKind::kConflict, path + " is being changed");
      const Fd source = open_at(AT_FDCWD, proc_path(handle.get()), O_RDONLY);
      const Fd made = S_ISDIR(mode)
                          ? make_directory(to, name, S_IRWXU)
                          : open_at(to, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
      copy_xattrs(source.get(), made.get());
      if (S_ISREG(mode)) copy_bytes(source.get(), made.get());
      for (const std::string& inner :
           S_ISDIR(mode) ? list_directory(source.get()) : std::vector<std::string>()) {
        copy(source.get(), made.get(), inner, join_path(path, inner), depth + 1);
      }
    } else if (S_ISLNK(mode)) {
      check(symlinkat(read_link(from, name).c_str(), to, name.c_str()), "copy {}", path);
    } else {  // The only device that a task can have made is a whiteout.
      check(mknodat(to, name.c_str(), S_ISBLK(mode) ? S_IFCHR : mode, 0), "copy {}", path);
    }
    const std::array<timespec, 2> times = {status->st_atim, status->st_mtim};
    check(fchownat(to, name.c_str(), status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW), "own {}",
          path);
    if (!S_ISLNK(mode))
      check(fchmodat(to, name.c_str(), mode & 07777, 0), "set the mode of {}", path);
    check(utimensat(to, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "date {}", path);
  }

 private:
  bool link_to_earlier_copy(const struct stat& status, int to, const std::string& name,
                            const std::string& path) {
    if (!S_ISREG(status.st_mode) || status.st_nlink < 2) return false;
    const auto [first, is_first] = linked_.try_emplace(status.st_ino, path);
    if (is_first) return false;
    const Fd parent = descend(root_, parent_path(first->second));
    check(linkat(parent.get(), base_name(first->second).c_str(), to, name.c_str(), 0), "link {}",
          path);
    return true;
  }

  int root_;
  std::map<ino_t, std::string> linked_;
};

}  // namespace

bool is_kept_layer(const std::string& name) {
  return !name.starts_with(kTransientPrefix) && name != "lost+found";
}

void copy_layers(int from, int to, const std::function<bool(const std::string&)>& wanted) {
  LayerCopier copier(to);
  for (const std::string& name : list_directory(from)) {
    if (wanted(name)) copier.copy(from, to, name, name, 0);
  }
}

void change_owners(int layers, const std::function<Owner(const Entry&)>& change) {
  walk_tree(layers, [&](const Entry& entry) {
    const Owner owner = change(entry);
    check(fchownat(entry.parent, entry.name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW),
          "own {}", entry.path);
  });
}

void remove_transient_layers(int layers) {
  for (const std::string& name : list_directory(layers)) {
    if (!is_kept_layer(name)) remove_tree(layers, name);
  }
}

}  // namespace stockade::store
