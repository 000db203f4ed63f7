#include "store/files/copy_up.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/changes.h"

namespace stockade::store {
namespace {

// The rest of a draft's name is random. With a fixed name, a second apply could put a link there
// just before the first one sets the draft's mode.
std::string draft_prefix() {
  return format("{}draft-", kTransientPrefix);
}

class UpperFiller {
 public:
  UpperFiller(const View& view, int layers, Owner owner)
      : view_(view), layers_(layers), owner_(owner) {}

  // Returns false if something beneath the directory is too large or too deep to copy, and so still
  // comes from the host.
  bool fill(const Node& directory, const std::string& path, int depth) const {
    if (depth > kMaxTreeDepth) return false;
    const bool is_renamed = directory.lower && directory.lower_path != path;
    bool is_whole = true;
    for (const std::string& name :
         is_renamed ? view_.names(directory) : view_.upper_names(directory)) {
      std::optional<Node> child = view_.child(directory, name);
      if (child && !child->upper) {
        if (child->status.st_size > kLargestChangedFile) is_whole = false;
        if (child->status.st_size <= kLargestChangedFile)
          copy_up(*child, directory.upper.get(), name);
        child = view_.child(directory, name);
      }
      if (child && child->is_directory() && !fill(*child, join_path(path, name), depth + 1))
        is_whole = false;
    }
    if (is_renamed && is_whole) detach_from_host(directory);
    return is_whole;
  }

 private:
  // The copy is made under another name, so that a reader never sees half of it.
  void copy_up(const Node& node, int parent, const std::string& name) const {
    const std::string draft = draft_prefix() + hex(random_bytes(8));
    try {
      if (node.is_link()) {
        check(symlinkat(View::link_target(node).c_str(), layers_, draft.c_str()), "copy {}", name);
      } else if (node.is_directory()) {
        make_directory(layers_, draft, S_IRWXU);
      } else if (node.is_file()) {
        copy_bytes(view_.open_file(node).get(),
                   open_at(layers_, draft, O_WRONLY | O_CREAT | O_EXCL, 0600).get());
      } else {
        return;
      }
      const std::array<timespec, 2> times = {node.status.st_atim, node.status.st_mtim};
      check(fchownat(layers_, draft.c_str(), owner_.uid, owner_.gid, AT_SYMLINK_NOFOLLOW), "own {}",
            name);
      if (!node.is_link())
        check(fchmodat(layers_, draft.c_str(), node.status.st_mode & 0777, 0), "copy {}", name);
      check(utimensat(layers_, draft.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "date {}", name);
      check(renameat2(layers_, draft.c_str(), parent, name.c_str(), RENAME_NOREPLACE), "copy {}",
            name);
    } catch (const Error&) {
      remove_tree(layers_, draft);
      throw;
    }
  }

  // Without this, whatever the host later puts under the old name would show in the directory.
  void detach_from_host(const Node& directory) const {
    const std::string path = proc_path(directory.upper.get());
    check(setxattr(path.c_str(), "trusted.overlay.opaque", "y", 1, 0), "mark a directory opaque");
    removexattr(path.c_str(), "trusted.overlay.redirect");
    // An overlay would list the whiteouts of a directory that has no lower half as files.
    for (const std::string& name : view_.upper_names(directory)) {
      if (!view_.child(directory, name)) remove_tree(directory.upper.get(), name);
    }
  }

  const View& view_;
  int layers_;
  Owner owner_;
};

}  // namespace

void copy_up_renamed_directories(const Definition& definition, int layers) {
  if (!definition.privileged) return;  // Only root's overlays can rename a directory.
  // An apply that was killed may have left a draft.
  for (const std::string& name : list_directory(layers)) {
    if (name.starts_with(draft_prefix())) remove_tree(layers, name);
  }
  for (const CopiedRoot& root : definition.roots) {
    if (root.is_real_copy) continue;
    const View view = view_of(definition, root, layers);
    UpperFiller(view, layers, definition.on_host).fill(view.root(), "", 0);
  }
}

}  // namespace stockade::store
