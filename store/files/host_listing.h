#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/os/file_access.h"
#include "store/definition.h"

namespace stockade::store {

// A list of the host's paths in a task's copied roots, taken while the task starts. An overlay
// keeps no trace of a file that the task has replaced. Without this list, a file that the task
// replaced and the host then deleted would look like a new file, and not like a conflict.
class HostListing {
 public:
  static constexpr const char* kFile = "census";  // Kept among the layers until the task is sealed.

  // Writes the list, shallowest paths first, up to `most_bytes`. The process may be killed at any
  // instant, and a partial list is still valid.
  static void take(const std::vector<CopiedRoot>& roots, const Caller& caller, int layers,
                   uint64_t most_bytes);

  HostListing(int layers, const FileAccess& access) : layers_(layers), access_(access) {}
  // Returns whether the list has `path`, which is relative to `root`.
  bool has(const CopiedRoot& root, const std::string& path);

 private:
  int layers_;
  const FileAccess& access_;
  std::optional<std::set<std::string, std::less<>>> paths_;  // Read on first need.
};

}  // namespace stockade::store
