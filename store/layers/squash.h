#pragma once

#include <string>

#include "store/layers/layer_store.h"
#include "store/layers/view.h"

namespace stockade::store {

// Each layer slows the lookup of a missing name, so a stack deeper than this is worth squashing.
inline constexpr size_t kUsualDepth = 8;

// What lies beneath the layers that are squashed.
struct Beneath {
  Layers layers;
  bool is_unknown = false;  // The live host, which may have any path.
};

// Returns no more than kUsualDepth layers that show the same files as `layers` do. It merges the
// smallest neighbours, so that each byte is copied only a few times however long a stack grows.
// `holder` holds the new layers. The old ones are left as they are.
Layers squash(const LayerStore& store, Layers layers, const Beneath& beneath, Marks marks,
              const std::string& holder);

}  // namespace stockade::store
