#pragma once

#include <optional>
#include <string>
#include <string_view>

// Characters that come with pasted or converted text, and that a reader overlooks or takes for
// others: no-break and zero-width spaces, a byte order mark, a carriage return, curly quotes.
namespace stockade {

struct LookAlike {
  size_t size;              // In bytes.
  std::string description;  // As "U+00A0 (a no-break space)".
};

// The first or the last character of `text`, if it is such a character.
std::optional<LookAlike> leading_look_alike(std::string_view text);
std::optional<LookAlike> trailing_look_alike(std::string_view text);

// The size in bytes of the UTF-8 character that `text` begins with. A stray byte counts as one.
size_t first_character_size(std::string_view text);

}  // namespace stockade
