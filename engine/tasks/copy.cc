#include "engine/tasks/copy.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "base/digest.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/tasks/task_files.h"
#include "engine/tasks/tasks.h"
#include "policies/untrusted.h"

namespace stockade::engine {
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
  Copier(const Context& context, const store::View& source, Caller writer)
      : context_(context), source_(source), writer_(std::move(writer)) {}

  void copy(const store::Node& node, int parent, const std::string& name, int depth) const {
    check_depth(depth, name);
    if (node.is_directory()) return copy_directory(node, parent, name, depth);
    if (!node.is_file() && !node.is_link()) {
      if (depth == 0)
        throw Error(format("{} is a socket, pipe or device", name), "name a file or a directory");
      return context_.notify(
          {format("warning: {} is a socket, pipe or device, and is left out", name)});
    }
    const Fd original = node.is_file() ? source_.open_file(node) : Fd();
    const AsCaller as_writer(writer_);
    const std::string draft = ".stockade-" + hex(random_bytes(8));
    try {
      if (node.is_link())
        check(symlinkat(store::View::link_target(node).c_str(), parent, draft.c_str()), "write {}",
              name);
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

 private:
  void copy_directory(const store::Node& node, int parent, const std::string& name,
                      int depth) const {
    Fd made;
    bool is_new = false;
    {
      const AsCaller as_writer(writer_);
      is_new = mkdirat(parent, name.c_str(), 0700) == 0;
      if (!is_new && errno != EEXIST) throw Error::from_errno(errno, "make the directory " + name);
      made = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    }
    for (const std::string& inner : source_.names(node)) {
      if (const std::optional<store::Node> child = source_.child(node, inner))
        copy(*child, made.get(), inner, depth + 1);
    }
    const AsCaller as_writer(writer_);
    if (is_new) check(fchmod(made.get(), node.status.st_mode & 0777), "set the mode of {}", name);
  }

  const Context& context_;
  const store::View& source_;
  Caller writer_;
};

void copy_to_host(const Context& context, const store::View& view, const store::Node& node,
                  const std::string& name, const std::string& destination) {
  const Caller& caller = context.caller;
  Fd parent;
  std::string path = caller.expand(destination);
  {
    const AsCaller as_caller(caller);
    refuse_planted_link(
        path, policies::untrusted_directories({.mode = policies::WorkspaceMode::kNone}, caller));
    if (open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY)) path = join_path(path, name);
    parent = open_at(AT_FDCWD, parent_path(path), O_PATH | O_DIRECTORY);
  }
  Copier(context, view, caller).copy(node, parent.get(), base_name(path), 0);
}

}  // namespace

void copy_from_task(const Context& context, const CopyRequest& request) {
  const Tasks tasks(context);
  context.broker->unlock_task_files();
  const store::TaskRecord record = tasks.find_with_turn(request.task);
  const std::string path = inside_path(record.definition(), request.task_path);
  const std::string name = request.task_path.ends_with("/.") ? "." : base_name(path);
  visit_task_view(tasks, record, path, [&](const store::View& view, const std::string& within) {
    copy_to_host(context, view, store::must_find(view, within, path), name, request.host_path);
  });
}

void copy_to_task(const Context& context, const CopyRequest& request) {
  const Caller& caller = context.caller;
  const std::string& source = request.host_path;
  const Tasks tasks(context);
  context.broker->unlock_task_files();
  const store::TaskRecord record = tasks.find(request.task);
  std::string path = inside_path(record.definition(), request.task_path);
  const store::View host = [&] {
    const AsCaller as_caller(caller);
    return store::View(open_at(AT_FDCWD, caller.expand(source), O_PATH), caller);
  }();
  const LiveRoot inside = enter_task(*tasks.connect_or_throw(record), path, true);
  if (const std::optional<store::Node> there = inside.view.find(path);
      there && there->is_directory()) {
    path = join_path(path, source.ends_with("/.") ? "." : base_name(caller.expand(source)));
  }
  const store::Node parent = store::must_find(inside.view, parent_path(path), parent_path(path));
  if (!parent.is_directory())
    throw Error(parent_path(path) + " is a link or a file", "name a directory");
  Copier(context, host, inside.user).copy(host.root(), parent.fd(), base_name(path), 0);
}

}  // namespace stockade::engine
