#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/hidden_paths.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"

namespace stockade::store {

// A file, link or directory of a View, held by O_PATH descriptors. A directory may have both an
// upper and a lower half. Anything else has exactly one.
struct Node {
  Fd upper;
  Fd lower;
  std::string lower_path;  // The path of `lower` within the host's tree. A rename keeps it.
  struct stat status{};

  bool is_directory() const { return S_ISDIR(status.st_mode); }
  bool is_file() const { return S_ISREG(status.st_mode); }
  bool is_link() const { return S_ISLNK(status.st_mode); }
};

// A tree as a task saw it, read without mounting anything: an overlay's upper layer over the host's
// directory, or one plain tree. It follows no link and opens no special file.
class View {
 public:
  // A view of one plain tree, read with the rights of `reader`.
  View(Fd tree, Caller reader, const FileAccess& access = FileAccess::direct());
  // A view of an overlay, whose lower tree is read with the rights of `caller`. Either tree may be
  // an empty Fd. If `privileged`, the kernel wrote "trusted." xattrs, and otherwise "user." ones.
  // Only that kind is believed, because the task could have forged the other.
  View(Fd upper, Fd lower, HiddenPaths hidden, Caller caller, bool privileged,
       const FileAccess& access = FileAccess::direct());

  Node root() const;
  // Both return nothing for a path that is missing, deleted or hidden. find() also returns nothing
  // if the path has "..", or goes through a link.
  std::optional<Node> child(const Node& directory, const std::string& name) const;
  std::optional<Node> find(std::string_view path) const;

  // Return the names in both halves of a directory, or in the upper half alone. child() may find
  // that a name is a whiteout or hidden.
  std::set<std::string> names(const Node& directory) const;
  std::set<std::string> upper_names(const Node& directory) const;

  // Opens a regular file for reading. Throws for any other node, and for a file that is_withheld().
  Fd open_file(const Node& file) const;
  static std::string link_target(const Node& link);
  // Returns whether a directory hides everything that the lower tree has at the same path.
  bool is_replacement(const Node& node) const {
    return mark(node, "opaque") == "y" || mark(node, "redirect");
  }
  // Returns whether the kernel copied the node up from a host file. If not, the task created it.
  bool was_copied_up(const Node& node) const { return mark(node, "origin").has_value(); }

 private:
  std::optional<std::string> mark(const Node& node, const char* name) const;
  Fd open_entry(const Fd& directory, const std::string& name) const;
  void find_lower(Node& node, const Node& directory, const std::string& name) const;

  const FileAccess* access_;
  Fd upper_;
  Fd lower_;
  HiddenPaths hidden_;
  Caller upper_reader_;
  Caller lower_reader_;
  std::string mark_prefix_;  // Empty for a plain tree.
};

}  // namespace stockade::store
