#pragma once

#include <string>
#include <string_view>

namespace stockade {

std::string sha256_hex(std::string_view bytes);
std::string hex(std::string_view bytes);
std::string base64(std::string_view bytes);
std::string random_bytes(size_t count);

}  // namespace stockade
