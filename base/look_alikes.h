#pragma once

#include <optional>
#include <string>
#include <string_view>

// Characters that come with pasted or converted text, and that a reader overlooks or takes for
// others: no-break and zero-width spaces, a byte order mark, a carriage return, curly quotes.
namespace stockade {

// One such character.
struct LookAlike {
  size_t size;              // In bytes.
  std::string description;  // For example "U+00A0 (a no-break space)".
};

// Return the first or the last character of `text`, if that character is a look-alike.
std::optional<LookAlike> leading_look_alike(std::string_view text);
std::optional<LookAlike> trailing_look_alike(std::string_view text);

// Returns the size in bytes of the first UTF-8 character of `text`. An invalid byte has size 1.
size_t first_character_size(std::string_view text);

}  // namespace stockade
