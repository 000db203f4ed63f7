#pragma once

#include <optional>
#include <string>
#include <string_view>

// What well-known kinds of secret look like.
namespace stockade::policies {

const std::string& secret_pattern();  // Of any kind, for RE2 in Latin-1.

// The kind of the first in `text`, such as "a private key". One that has `mark` in it is a
// placeholder, and does not count.
std::optional<std::string_view> secret_in(std::string_view text, std::string_view mark = {});

}  // namespace stockade::policies
