#pragma once

#include <cstdint>

#include "store/store.h"

namespace stockade::store {

// Releases each hold on a layer that its holder does not need, as a crash or a failed step can
// leave. Its task, base or image is gone, or is idle and does not list the layer. When in doubt the
// hold is kept. Returns the bytes freed. This works on a full disk.
uint64_t release_needless_holds(const Store& store);

}  // namespace stockade::store
