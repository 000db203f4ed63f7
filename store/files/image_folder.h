#pragma once

#include <string>

#include "store/store.h"

namespace stockade::store {

// Returns the real path of `owner`'s plain copy of a folder of an image, which is made only once.
// The copy serves as a workspace like any other, and is the tree of a layer that the image holds.
std::string keep_image_folder(const Store& store, const std::string& digest,
                              const std::string& folder, const Caller& owner);

// Returns the layer whose tree is at such a path. A copy that format 1 made is in no layer.
std::optional<Layer> layer_of_image_folder(const std::string& path);

}  // namespace stockade::store
