#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/layers/view.h"

namespace stockade::store {

// The host's files by their absolute paths. A directory that has been given a frozen base is read
// from that base, so a search finds what a task will see and not what the host has there now.
// Only real_path() follows links.
class HostTree {
 public:
  // `left_out` is as in Stack. Those paths are still read from the host.
  void add_base(const std::string& directory, View base, HiddenPaths left_out);
  bool has_bases() const { return !bases_.empty(); }

  struct Name {
    std::string name;
    mode_t type;  // As S_IFMT selects it.
  };

  // Returns nothing, and sets errno, if the path is missing or may not be reached.
  std::optional<struct stat> status(const std::string& path) const;
  // Returns nothing if the directory may not be listed. A missing one is empty.
  std::optional<std::vector<Name>> list(const std::string& directory) const;
  // Returns "" unless the path is a regular file of up to `limit` bytes that may be read.
  std::string read(const std::string& path, size_t limit = kDefaultReadLimit) const;
  std::string real_path(const std::string& path) const;  // As in links.h.
  // Returns the directory that keeps `path` from being resolved, if it is_closed_to_owner(). A
  // task's copy has what is in it, and the task can open it.
  std::string closed_directory_on(const std::string& path, uid_t owner) const;

  using Visit = std::function<void(const std::string& path, const struct stat&)>;
  // Visits a path and all that is beneath it. On the host it crosses into no other mount.
  void walk(const std::string& path, const Visit& visit) const;

 private:
  struct Base {
    View view;
    HiddenPaths left_out;
  };
  struct Found {
    const View* view = nullptr;  // Null if the path is to be read from the host.
    std::optional<Node> node;
    int error = ENOENT;  // Why there is no node.
  };
  std::string resolve(const std::string& path, std::string* last) const;
  Found find(const std::string& path) const;

  std::map<std::string, Base> bases_;
};

}  // namespace stockade::store
