#pragma once

#include <functional>
#include <string>

#include "store/store.h"

namespace stockade::store {

// Returns the real path of `owner`'s plain copy of a folder of an image, for use as a workspace. If
// the copy does not exist yet, `fill` is called to fill an empty directory that `owner` owns.
std::string keep_image_folder(const Store& store, const std::string& digest,
                              const std::string& folder, const Caller& owner,
                              const std::function<void(int directory)>& fill);

}  // namespace stockade::store
