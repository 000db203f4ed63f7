#include "store/files/copier.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/inside.h"

namespace stockade::store {
namespace {

// Gives `made` the owner, group, ACL and mode of the file that it will replace, so that the same
// people may read and write it. False if there is no such file.
bool copy_access(int parent, const std::string& name, int made) {
  constexpr const char* kAcl = "system.posix_acl_access";
  const Fd old = open_if_present(parent, name, O_PATH | O_NOFOLLOW);
  if (!old) return false;
  const struct stat status = status_of(old.get());
  if (!S_ISREG(status.st_mode)) return false;
  const struct stat own = status_of(made);
  mode_t mode = status.st_mode & 0777;
  const bool has_group = fchown(made, status.st_uid, status.st_gid) == 0 ||
                         fchown(made, -1, status.st_gid) == 0 || own.st_gid == status.st_gid;
  // The writer's own group must not gain what the file's group had.
  if (!has_group) mode = (mode & ~S_IRWXG) | (mode & (mode << 3) & S_IRWXG);

  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(proc_path(old.get()).c_str(), kAcl, acl.data(), acl.size());
  if (size > 0) {
    check(fsetxattr(made, kAcl, acl.data(), size, 0), "keep the ACL of {}", name);
  } else {
    fremovexattr(made, kAcl);  // The new file may have inherited an ACL from its directory.
  }
  check(fchmod(made, mode), "keep the mode of {}", name);
  return true;
}

// Copies files, links and directories. It follows no link on either side. A new file keeps its 0777
// bits, and a file that is replaced keeps its own.
class Copier {
 public:
  Copier(const View& source, Caller writer) : source_(source), writer_(std::move(writer)) {}

  void copy(const Node& node, int parent, const std::string& name, int depth) {
    check_depth(depth, name);
    refuse_own_process(node, name);
    if (node.is_directory()) return copy_directory(node, parent, name, depth);
    if (!node.is_file() && !node.is_link()) {
      if (depth == 0)
        throw Error(format("{} is a socket, pipe or device", name), "name a file or a directory");
      left_out_.push_back(name);
      return;
    }
    const Fd original = node.is_file() ? source_.open_file(node) : Fd();
    const AsCaller as_writer(writer_);
    const std::string draft = ".stockade-" + hex(random_bytes(8));
    try {
      if (node.is_link())
        check(symlinkat(View::link_target(node).c_str(), parent, draft.c_str()), "write {}", name);
      if (node.is_file()) {
        const Fd made = open_at(parent, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
        copy_bytes(original.get(), made.get());
        if (!copy_access(parent, name, made.get()))
          check(fchmod(made.get(), node.status.st_mode & 0777), "set the mode of {}", name);
      }
      check(renameat(parent, draft.c_str(), parent, name.c_str()), "write {}", name);
    } catch (const Error& error) {
      unlinkat(parent, draft.c_str(), 0);
      throw error.at(name);
    }
  }

  std::vector<std::string> left_out() { return std::move(left_out_); }

 private:
  void copy_directory(const Node& node, int parent, const std::string& name, int depth) {
    Fd made;
    bool is_new = false;
    {
      const AsCaller as_writer(writer_);
      is_new = mkdirat(parent, name.c_str(), 0700) == 0;
      if (!is_new && errno != EEXIST) throw Error::from_errno(errno, "make the directory " + name);
      made = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    }
    for (const std::string& inner : source_.names(node)) {
      if (const std::optional<Node> child = source_.child(node, inner))
        copy(*child, made.get(), inner, depth + 1);
    }
    const AsCaller as_writer(writer_);
    if (is_new) check(fchmod(made.get(), node.status.st_mode & 0777), "set the mode of {}", name);
  }

  const View& source_;
  Caller writer_;
  std::vector<std::string> left_out_;
};

}  // namespace

std::vector<std::string> copy_node(const View& source, const Node& node, int parent,
                                   const std::string& name, const Caller& writer) {
  Copier copier(source, writer);
  copier.copy(node, parent, name, 0);
  return copier.left_out();
}

std::vector<std::string> copy_into_task(const View& source, const std::string& name,
                                        const View& root, const Caller& user, std::string path) {
  if (const std::optional<Node> there = root.find(path); there && there->is_directory())
    path = join_path(path, name);
  const Node parent = must_find(root, parent_path(path), parent_path(path));
  if (!parent.is_directory())
    throw Error(parent_path(path) + " is a link or a file", "name a directory");
  return copy_node(source, source.root(), parent.fd(), base_name(path), user);
}

}  // namespace stockade::store
