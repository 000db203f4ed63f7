#pragma once

#include <string>

namespace stockade::engine {

// Returns the text of a file that a user wrote, without a byte order mark and with plain line
// breaks. Throws if it has a NUL, as UTF-16 does. `name` is for that error.
std::string clean_text(std::string text, const std::string& name);

// Reads a regular file of at most 1 MiB, and returns its clean text.
std::string read_user_text(const std::string& path);

}  // namespace stockade::engine
