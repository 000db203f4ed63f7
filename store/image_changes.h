#pragma once

#include <string>
#include <string_view>

#include "store/store.h"

// Adds and removes the layers of images. Hold the lock on the state directory's images/.
namespace stockade::store {

// An import unpacks into this volume, since a volume is the only part of the state directory that a
// sandbox can be given. Its files keep the ids that they have inside. A task that has it holds a
// shared lock on it.
inline constexpr const char* kImageDraftVolume = "stockade-image-draft";

// In a layer's tar, these stand for a deleted path, and for a directory that hides what is below.
inline constexpr std::string_view kWhiteoutPrefix = ".wh.";
inline constexpr const char* kOpaqueName = ".wh..wh..opq";

// Stores a configuration, and those of its layers that are new. The draft has the topmost of them
// as layers/0, layers/1 and so on upwards, and the rest must be stored already. Returns the image's
// digest.
std::string keep_image_draft(const Store& store, const std::string& config);

// Releases the layers of each image whose configuration has been removed. A layer that a stored
// task also holds stays until that task is removed.
void release_image_layers(const Store& store);

}  // namespace stockade::store
