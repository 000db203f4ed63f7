#pragma once

#include <string>
#include <string_view>

namespace stockade::store {

// Returns the 20 bytes of a SHA-1. It is only for the checksum that ends git's index.
std::string sha1(std::string_view bytes);

}  // namespace stockade::store
