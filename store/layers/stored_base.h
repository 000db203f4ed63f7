#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "store/layers/layer_store.h"

namespace stockade::store {

// One directory of bases/, which a ProjectBase wrote, as retention sees it. A base only spares the
// next start a copy: tasks hold its layers themselves, so removing it loses nothing.
struct StoredBase {
  static constexpr const char* kDirectory = "bases";
  static constexpr std::string_view kNamePrefix = "base-";
  static constexpr const char* kManifestFile = "manifest";
  static constexpr const char* kSourceFile = "source";  // Holds the host directory's path.

  std::string state;
  std::string name;       // Its directory in bases/, and its name as a holder of layers.
  std::string source;     // Empty if the first copy never finished.
  int64_t last_used = 0;  // When a task last started there, in nanoseconds.
  std::vector<std::string> layers;

  static std::optional<StoredBase> find(const std::string& state, const std::string& name);
  static std::vector<StoredBase> all(const std::string& state);  // Least recently used first.

  bool has_lost_its_source() const;
  bool is_used_by_a_task() const;

  // Removes the base, and returns the bytes that this freed. Returns nothing, and keeps the base,
  // if a start is using it or has done so since it was read. This works on a full disk.
  std::optional<uint64_t> remove() const;
};

}  // namespace stockade::store
