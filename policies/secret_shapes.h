#pragma once

#include <optional>
#include <string>
#include <string_view>

// Recognises well-known kinds of secret by their form.
namespace stockade::policies {

// Returns an RE2 pattern that matches a secret of any kind. Compile it as Latin-1.
const std::string& secret_pattern();

struct FoundSecret {
  std::string_view kind;  // Such as "a private key".
  std::string_view text;  // All of it, within the text that was searched.
};

// Returns the first secret in `text`. A match that contains `mark` is one of Stockade's
// placeholders, and does not count.
std::optional<FoundSecret> secret_in(std::string_view text, std::string_view mark = {});

}  // namespace stockade::policies
