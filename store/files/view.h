#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/hidden_paths.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"

namespace stockade::store {

// A file, link or directory of a view. A directory may have both halves; anything else has one.
struct Node {
  Fd upper;
  Fd lower;
  std::string lower_path;  // Where `lower` is on the host. It differs after a rename.
  struct stat status{};

  bool is_directory() const { return S_ISDIR(status.st_mode); }
  bool is_file() const { return S_ISREG(status.st_mode); }
  bool is_link() const { return S_ISLNK(status.st_mode); }
};

// An extended attribute that an overlay has put on a file of a layer.
std::optional<std::string> read_mark(int fd, const std::string& name);

// A tree as a task saw it, read without mounting anything: an overlay's upper layer over the host's
// directory, or one plain tree. It follows no link and opens no special file.
class View {
 public:
  // One tree, read with the rights of `reader`.
  View(Fd tree, Caller reader, const FileAccess& access = FileAccess::direct());
  // `privileged` tells which xattrs the kernel wrote; the task could have forged the others.
  View(Fd upper, Fd lower, HiddenPaths hidden, Caller caller, bool privileged,
       const FileAccess& access = FileAccess::direct());

  Node root() const;
  std::optional<Node> child(const Node& directory, const std::string& name) const;
  std::optional<Node> find(std::string_view path) const;

  // Some may turn out to be whiteouts, or hidden.
  std::set<std::string> names(const Node& directory) const;
  std::set<std::string> upper_names(const Node& directory) const;

  Fd open_file(const Node& file) const;
  static std::string link_target(const Node& link);
  // Whether a directory shows nothing of what was at its path below.
  bool is_replacement(const Node& node) const {
    return mark(node, "opaque") == "y" || mark(node, "redirect");
  }
  // Whether the kernel copied it up from a host file, rather than the task creating it.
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
