#pragma once

#include "store/store.h"

namespace stockade::store {

// The real path of the plain copy of an image's folder that is `owner`'s. It is made once: `fill`
// is then given an empty directory of that user's.
std::string keep_image_folder(const Store& store, const std::string& digest,
                              const std::string& folder, const Caller& owner,
                              const std::function<void(int directory)>& fill);

}  // namespace stockade::store
