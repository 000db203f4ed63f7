#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/hidden_paths.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"

namespace stockade::store {

// Which extended attributes hold an overlay's marks, such as "opaque". Only the kind that the
// kernel wrote is believed, because a task could have forged the other.
enum class Marks : uint8_t { kNone, kUser, kTrusted };
std::string mark_name(Marks marks, std::string_view mark);

bool is_whiteout(const struct stat& status);

// A file, link or directory of a View, held by O_PATH descriptors. A directory has a part in each
// layer that it is merged from. Anything else has exactly one.
struct Node {
  struct Part {
    Fd fd;
    size_t layer;  // Counts from the top, through the view's own layers and then its base.
  };
  std::vector<Part> parts;  // The topmost first.
  struct stat status{};
  bool is_own = false;  // The topmost part is in one of the view's own layers, and not in its base.
  // The path in the base that shows through here. A directory that was renamed keeps it. It is
  // empty where the own layers cover the base.
  std::optional<std::string> base_path;

  int fd() const { return parts.front().fd.get(); }
  bool is_directory() const { return S_ISDIR(status.st_mode); }
  bool is_file() const { return S_ISREG(status.st_mode); }
  bool is_link() const { return S_ISLNK(status.st_mode); }
};

// A tree as a task saw it, read without mounting anything: a stack of an overlay's layers, or one
// plain tree. It follows no link and opens no special file.
class View {
 public:
  // A view of one plain tree, read with the rights of `reader`.
  View(Fd tree, Caller reader, const FileAccess& access = FileAccess::direct());
  // A view of an overlay. Both lists have the topmost layer first, and an empty Fd is an empty
  // layer. `hidden` paths of the base are left out.
  View(std::vector<Fd> own, std::vector<Fd> base, Marks marks, HiddenPaths hidden = {},
       const FileAccess& access = FileAccess::direct());

  const FileAccess& access() const { return *access_; }
  bool has_layers() const;
  bool is_own(const Node::Part& part) const { return part.layer < own_count_; }
  Node root() const { return root_from(0); }
  // Both return nothing for a path that is missing, deleted or hidden. find() also returns nothing
  // if the path has "..", or goes through a link.
  std::optional<Node> child(const Node& directory, const std::string& name) const;
  std::optional<Node> find(std::string_view path) const;

  // Return the names in all parts of a directory, or in its own layers alone. child() may find that
  // a name is a whiteout or hidden.
  std::set<std::string> names(const Node& directory) const;
  std::set<std::string> own_names(const Node& directory) const;

  // Opens a regular file for reading. Throws for any other node, and for a file that is_withheld().
  Fd open_file(const Node& file) const;
  static std::string link_target(const Node& link);
  // Returns whether the kernel copied the node up from a lower layer. If not, the task created it.
  bool was_copied_up(const Node& node) const;

 private:
  Node root_from(size_t first_layer) const;
  Node look_up(const Node& directory, const std::string& name) const;
  void follow_redirect(Node& node, std::string_view path) const;
  std::optional<std::string> mark(int fd, const char* name) const;
  std::set<std::string> names_above(const Node& directory, size_t layer) const;

  const FileAccess* access_;
  std::vector<Fd> layers_;
  size_t own_count_;
  Marks marks_ = Marks::kNone;
  HiddenPaths hidden_;
  Caller reader_;
};

}  // namespace stockade::store
