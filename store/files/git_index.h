#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/files/host_tree.h"

namespace stockade::store {

// The entries of one file of git's index, of version 2, 3 or 4, with SHA-1 or SHA-256 ids. It is
// for layers, where git itself cannot be run. The bytes may be hostile.
class GitIndex {
 public:
  static constexpr size_t kLargest = 256 << 20;

  // The status that git saw when a file last had the entry's content, cut to 32 bits a field.
  struct Status {
    uint32_t ctime, ctime_nanoseconds, mtime, mtime_nanoseconds;
    uint32_t device, inode, mode, uid, gid, size;
  };

  // A split index has most of its entries in a second file. Its own first entries have no path, and
  // take the place of some of those.
  struct Split {
    std::string file;
    std::vector<size_t> replaced;  // For each such entry, the position of the one in that file.
  };

  // Returns nothing if the bytes are in no known format.
  static std::optional<GitIndex> parse(std::string bytes);

  size_t size() const { return offsets_.size(); }
  Status status(size_t entry) const;
  void set_status(size_t entry, const Status& status);
  std::string_view object_id(size_t entry) const;
  void for_each(const std::function<void(size_t entry, const std::string& path)>& visit) const;
  // Visits each path whose content git looks at: not one marked assume-unchanged or skip-worktree.
  void for_each_watched(const std::function<void(const std::string& path)>& visit) const;
  std::optional<Split> split() const;
  bool assume_unchanged(size_t entry);  // Returns false if the entry has that mark already.
  const std::string& bytes() const { return bytes_; }
  const std::string& finish();  // Returns the bytes, with a new checksum.

 private:
  using Visit = std::function<void(size_t offset, const std::string& path, bool is_watched)>;
  // Returns the extensions that follow, or nothing if the entries are malformed.
  std::optional<std::string_view> read_entries(const Visit& visit) const;

  std::string bytes_;
  size_t id_size_ = 0;
  std::vector<size_t> offsets_;
};

// Returns those of the absolute `paths` that the repository around `directory` tracks and watches.
std::set<std::string> tracked_among(const HostTree& tree, const std::string& directory,
                                    const std::set<std::string>& paths);

}  // namespace stockade::store
