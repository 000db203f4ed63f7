#pragma once

#include <cstdint>
#include <string_view>

#include "policies/network/prices.h"

namespace stockade::gateway {

// Returns the most input tokens that a picture can be billed as, which goes by its size in pixels.
// Anything but a PNG or a JPEG, such as no bytes at all, is taken for the largest picture.
uint64_t most_image_tokens(std::string_view in_base64, policies::Api api, std::string_view model);

}  // namespace stockade::gateway
