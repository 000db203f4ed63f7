#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"

namespace stockade::engine {

// The named directories that tasks share and that outlive them, sorted by name.
struct VolumeList {
  struct Volume {
    std::string name;
    uint64_t bytes = 0;
  };
  std::vector<Volume> volumes;

  Value to_value() const;
};

VolumeList list_volumes(const Context& context);

// Throws kNotFound if there is no such volume, and kConflict if a live task is using it.
void remove_volume(const Context& context, const std::string& name);

}  // namespace stockade::engine
