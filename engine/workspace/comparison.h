#pragma once

#include <sys/stat.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/workspace/change_set.h"
#include "engine/workspace/conflicts.h"
#include "store/files/baseline.h"

namespace stockade::engine {

inline constexpr off_t kLargestMergedFile = off_t{64} << 20;

// What the host has at one path. It is hashed only if need be, and only once.
class HostEntry {
 public:
  HostEntry(const store::View& host, const std::string& path) : view(host), node(host.find(path)) {}

  bool is_directory() const { return node && node->is_directory(); }
  std::optional<struct stat> status() const;
  bool has(const store::Content& content);

  const store::View& view;
  const std::optional<store::Node> node;

 private:
  std::optional<store::Content> content_;
};

// The chosen changes, compared with the host as it is now. Each is in one of the four lists.
struct Comparison {
  struct Pending {
    const ChangeSet::Item* item;
    std::optional<struct stat> present;  // The host's file that the change will replace or remove.
  };
  // A change that meets one of the host's, so that only a merge can tell what is to be written.
  struct Overlap : Pending {
    std::string reason;  // The conflict if there is no merge, or "" if both sides deleted the path.

    bool is_of_directory() const;
  };

  std::vector<Pending> pending;              // The host has what the base has.
  std::vector<const ChangeSet::Item*> done;  // The host has the change already.
  std::vector<Overlap> overlaps;
  std::vector<Conflict> conflicts;

  std::set<const ChangeSet::Item*> earlier;  // Those of the changes that an earlier apply wrote.
  std::vector<std::string>
      edited_since;  // The paths of those, where the host has other content now.
};

using ItemFilter = std::function<bool(const ChangeSet::Item&)>;

// Compares by content those of the chosen changes that `includes` passes.
Comparison compare_with_host(const ChangeSet& changes, const store::Baseline& baseline,
                             const ItemFilter& includes);

}  // namespace stockade::engine
