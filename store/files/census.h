#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/os/file_access.h"
#include "store/definition.h"

namespace stockade::store {

// The host's paths, as noted while a task starts. An overlay keeps no trace of a file that the task
// has replaced, so without these, one that the host then deletes would read as the task's own.
class Census {
 public:
  static constexpr const char* kFile = "census";  // Among the layers, until the task is sealed.

  // Notes paths, the shallowest first, in up to `most_bytes`. It may be killed at any instant.
  static void take(const std::vector<CopiedRoot>& roots, const Caller& caller, int layers,
                   uint64_t most_bytes);

  Census(int layers, const FileAccess& access) : layers_(layers), access_(access) {}
  bool has(const CopiedRoot& root, const std::string& path);

 private:
  int layers_;
  const FileAccess& access_;
  std::optional<std::set<std::string, std::less<>>> paths_;  // Read on first need.
};

}  // namespace stockade::store
