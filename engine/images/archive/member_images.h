#pragma once

#include <functional>
#include <string_view>

#include "engine/groups/groups.h"

namespace stockade::engine {

// Returns the way to the images of a group's members. A built image is named compose/SERVICE:HASH,
// whatever the file says, so that no file replaces an image of the caller's. `on_output` gets the
// output of the builds.
ImageFinder image_finder_for(const Context& context, const UpRequest& request,
                             const std::function<void(std::string_view)>& on_output);

}  // namespace stockade::engine
